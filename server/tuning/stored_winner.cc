#include "server/tuning/stored_winner.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ops/kernel_versions.h"
#include "ops/problem.h"
#include "runtime/needs.h"

namespace gemmtune {
namespace {

bool HoldsAcross(const v1::Rows& rows, RowRange range) {
  return rows.least() <= range.least && rows.most() >= range.most && rows.multiple() <= 1;
}

bool HasItsBinaries(Store& store, const v1::Winner& winner) {
  return std::ranges::none_of(winner.plan().binaries(), [&](const std::string& hash) {
    const Status status = store.GetBinary(hash).status();
    return absl::IsDataLoss(status) || absl::IsNotFound(status);
  });
}

// Whoever undoes an edit and tunes again means the earlier version to run.
Status MakeLatest(Store& store, v1::Winner& winner, std::span<const v1::Trial> trials) {
  const Key key = Key::Of(winner);
  GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> latest,
                      store.WinnersOf(key.series, RowRange::Of(key.rows)));
  v1::Scope by_name = winner.scope();
  by_name.clear_kernel_version();
  KeepVersion(by_name, latest);
  if (std::ranges::any_of(latest, [&](const v1::Winner& one) { return Key::Of(one) == key; })) {
    return OkStatus();
  }
  winner.set_tuned_at_ms(absl::ToUnixMillis(absl::Now()));
  return store.SaveSweep(winner, trials);
}

}  // namespace

StatusOr<std::optional<v1::TuneResult>> FindStored(
    Store& store, const v1::TuneRequest& request, const v1::Device& device,
    const std::function<bool(const v1::Winner&)>& is_outdated) {
  if (request.effort().force()) return std::nullopt;
  const Key key = Key::Of(device, request.problem(), request.scope());
  const RowRange range =
      request.across_range() ? RowRange::Of(key.rows) : RowRange{key.rows, key.rows};
  GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> winners, store.WinnersOf(key.series, range));
  std::erase_if(winners, [&](const v1::Winner& winner) {
    const v1::Needs& needs = winner.plan().needs();
    return Key::Of(winner).device != key.device || is_outdated(winner) ||
           (request.effort().exhaustive() && !winner.exhaustive()) ||
           !CheckNeeds(needs, device, request.problem()).ok() ||
           (request.across_range() && !HoldsAcross(needs.rows(), range));
  });
  if (winners.empty()) return std::nullopt;

  v1::TuneResult result;
  result.set_cached(true);
  v1::Winner& nearest = *result.mutable_winner();
  nearest = std::ranges::min(winners, {}, [&](const v1::Winner& winner) {
    return std::abs(RowsOf(winner.problem()) - key.rows);
  });
  if (!HasItsBinaries(store, nearest)) return std::nullopt;
  GT_ASSIGN_OR_RETURN(std::vector<v1::Trial> trials, store.TrialsOf(Key::Of(nearest)));
  if (!nearest.scope().kernel().empty()) GT_RETURN_IF_ERROR(MakeLatest(store, nearest, trials));
  for (v1::Trial& trial : trials) *result.add_trials() = std::move(trial);
  return result;
}

StatusOr<v1::TuneResult> StoreWinner(v1::Winner winner, std::span<const SharedBuild> builds,
                                     std::span<const Candidate> candidates,
                                     const TaskTerms& terms) {
  std::vector<v1::Binary> binaries;
  for (const SharedBuild& build : builds) {
    binaries.push_back(build->result()->binary);
  }
  std::vector<v1::Trial> trials;
  for (const Candidate& candidate : candidates) {
    // The trials of a user's kernel are its own. The winner has the times of its rivals.
    if (candidate.may_win || winner.scope().kernel().empty()) trials.push_back(candidate.trial);
  }
  const Clock::time_point start = Clock::now();
  GT_RETURN_IF_ERROR(terms.save(winner, trials, binaries));
  spdlog::debug("stored the winner and its trials in {:.3f} s", SecondsSince(start));

  v1::TuneResult result;
  *result.mutable_winner() = std::move(winner);
  for (v1::Trial& trial : trials) *result.add_trials() = std::move(trial);
  return result;
}

}  // namespace gemmtune
