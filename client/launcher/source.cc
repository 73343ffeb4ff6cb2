#include "client/launcher/source.h"

#include <set>
#include <utility>

#include "client/snapshot/snapshot.h"
#include "ops/kernel_versions.h"
#include "ops/key.h"

namespace gemmtune {
namespace {

// For naming a series. A sum drops an extent of 1, which would put it in another.
constexpr int64_t kAnyRows = 2;

void Adopt(WinnerSource& source, const Settings& settings, Series& series,
           const std::vector<const v1::Winner*>& winners, Standing standing) {
  const Status status = series.Adopt(winners, standing, source.binaries());
  if (!status.ok() && !absl::IsCancelled(status)) settings.warn(MessageOf(status));
}

}  // namespace

StatusOr<std::unique_ptr<SnapshotSource>> SnapshotSource::Open(const std::string& path) {
  GT_ASSIGN_OR_RETURN(v1::Snapshot snapshot, ReadSnapshot(path));
  auto source = std::make_unique<SnapshotSource>();
  for (v1::Winner& winner : *snapshot.mutable_winners()) {
    const std::string key = Key::Of(winner).series;
    source->winners_[key].push_back(std::move(winner));
  }
  for (v1::Binary& binary : *snapshot.mutable_binaries()) {
    const std::string hash = binary.hash();
    source->binaries_.emplace(hash, std::move(binary));
  }
  return source;
}

StatusOr<std::vector<v1::Winner>> SnapshotSource::Winners(const v1::Device& device,
                                                          const v1::Problem& problem,
                                                          const v1::Scope& scope) {
  const auto found = winners_.find(SeriesKey(device.arch(), problem, scope));
  if (found == winners_.end()) return std::vector<v1::Winner>();
  std::vector<v1::Winner> winners = found->second;
  KeepVersion(scope, winners);
  return winners;
}

StatusOr<v1::Binary> SnapshotSource::Binary(const std::string& hash) {
  const auto found = binaries_.find(hash);
  if (found == binaries_.end()) return Failure("the snapshot lacks the binary {}", hash);
  return found->second;
}

Status FetchWinners(WinnerSource& source, const Settings& settings, Series& series) {
  GT_ASSIGN_OR_RETURN(
      const std::vector<v1::Winner> winners,
      source.Winners(series.driver().device(), series.ProblemWith(kAnyRows), settings.scope));
  std::vector<const v1::Winner*> native;
  for (const v1::Winner& winner : winners) {
    if (series.IsNative(winner)) native.push_back(&winner);
  }
  Adopt(source, settings, series, native, Standing::kWinner);

  // Another device's winner is a hit only where nothing better is there or would be tuned.
  std::vector<const v1::Winner*> foreign;
  for (const v1::Winner& winner : winners) {
    const int64_t rows = TunedRowsOf(winner);
    if (!series.IsNative(winner) && rows > 0 && series.plans().Hit(rows) == nullptr) {
      foreign.push_back(&winner);
    }
  }
  Adopt(source, settings, series, foreign,
        settings.tunes_on_miss() ? Standing::kStandIn : Standing::kWinner);
  return OkStatus();
}

Status FetchStandIns(WinnerSource& source, const Settings& settings, Series& series) {
  if (!settings.scope.kernel().empty()) return OkStatus();
  v1::Problem problem = series.ProblemWith(kAnyRows);
  v1::Scope scope = settings.scope;
  const bool promised = problem.constant_weights();
  for (const bool constant : std::set{promised, false}) {
    for (const bool no_library : std::set{settings.scope.no_library(), true}) {
      if (constant == promised && no_library == settings.scope.no_library()) continue;
      problem.set_constant_weights(constant);
      scope.set_no_library(no_library);
      GT_ASSIGN_OR_RETURN(const std::vector<v1::Winner> winners,
                          source.Winners(series.driver().device(), problem, scope));
      std::vector<const v1::Winner*> stand_ins;
      stand_ins.reserve(winners.size());
      for (const v1::Winner& winner : winners) stand_ins.push_back(&winner);
      Adopt(source, settings, series, stand_ins, Standing::kStandIn);
    }
  }
  return OkStatus();
}

}  // namespace gemmtune
