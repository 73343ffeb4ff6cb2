#include "server/tuning/alternates.h"

#include <absl/algorithm/container.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <iterator>
#include <ranges>
#include <span>

#include "kernels_src/framework/embedded.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/problem.h"
#include "ops/row_range.h"
#include "runtime/formula.h"
#include "server/tuning/listing.h"

namespace gemmtune {
namespace {

// A kernel falls behind when its estimate has grown this much more than the best one. A CPU's
// estimates and times are both too rough for a small difference to be believed.
constexpr double kGpuRegret = 1.02;
constexpr double kCpuRegret = 1.3;
// A launch this long is bound by power, which an idle SM leaves to the others. The estimates miss
// that.
constexpr double kLongLaunchMicros = 100;
constexpr double kLongLaunchRegret = 1.035;

// The estimates have turned against a kernel once its ratio to another has grown by this factor.
constexpr double kTurn = 1.01;
// The turn is sought at this many rows of a cell.
constexpr int64_t kRowsScanned = 32;

// The host takes several microseconds longer to start the library than a JIT kernel. So a kernel
// that is no more than this behind the library stands in for it in a caller that waits for the
// host.
constexpr double kStandInMicros = 1.5;

// One of the library's choices is another kernel at another row count, so its fault says nothing
// about those.
bool IsFaulty(const Candidate& candidate) {
  const v1::TrialStatus status = candidate.trial.status();
  return !candidate.had_accident && !candidate.family->is_library() &&
         (status == v1::TRIAL_STATUS_WRONG_RESULT || status == v1::TRIAL_STATUS_CRASHED ||
          status == v1::TRIAL_STATUS_TIMED_OUT);
}

bool AreTheSame(const Candidate& one, const Candidate& other) {
  return one.family == other.family && one.config == other.config;
}

// A candidate that has won at some row count.
struct Incumbent {
  Candidate candidate;
  int64_t tuned_rows = 0;  // Its plan was made for these rows.
  double regret = 1;       // Its estimate was this factor above the best one where it last won.

  // It is closed if it has since failed at another row count.
  bool Holds() const { return candidate.in_the_race(); }

  bool Is(const Candidate& other) const { return AreTheSame(candidate, other); }
};

struct Part {
  RowRange rows;
  Incumbent* incumbent;
  bool stand_in = false;
};

class RangeWalk {
 public:
  RangeWalk(RangeSurvey::Shortlists shortlists, const Sweep::Setting& setting,
            std::vector<Candidate>& swept, const v1::Winner& winner)
      : shortlists_(std::move(shortlists)),
        setting_(setting),
        swept_(swept),
        incumbents_({{*CandidateOf(winner, swept), RowsOf(setting.target.problem)}}) {
    // The library takes long to load each kernel, and brings its needs to the whole winner.
    if (this->winner().candidate.family->is_library()) return;
    for (auto& [rows, shortlist] : shortlists_)
      std::erase_if(shortlist, [](const Candidate& each) { return each.family->is_library(); });
  }

  // Returns the parts of the range in order, and then any stand-in. The walk goes downwards, since
  // a tile that just fits one cell also fits the next few below, but none above.
  std::vector<Part> Walk() {
    Incumbent& winner = incumbents_.front();
    winner.regret = EstimateOf(winner, winner.tuned_rows) / LeastEstimateAt(winner.tuned_rows);

    std::vector<Part> parts;
    int64_t end_above = 0;
    for (const RowRange cell : Cells()) {
      Incumbent* const previous = parts.empty() ? &winner : parts.back().incumbent;
      Incumbent* next = cell.most == winner.tuned_rows ? &winner : ChooseFor(cell.most, *previous);
      if (cut_short_ || !winner.Holds()) break;
      const bool chosen = next != nullptr;
      if (!chosen) next = &winner;
      if (parts.empty()) {
        parts.push_back({cell, next});
      } else if (next != previous) {
        const int64_t reach =
            chosen ? ReachOf(*next, *previous, {cell.most + 1, end_above}) : cell.most;
        parts.back().rows.least = reach + 1;
        parts.push_back({{cell.least, reach}, next});
      }
      parts.back().rows.least = cell.least;
      end_above = cell.most;
    }
    std::ranges::reverse(parts);
    if (Incumbent* const stand_in = FindStandIn())
      parts.push_back({{1, RowRange::Of(winner.tuned_rows).most}, stand_in, /*stand_in=*/true});
    return parts;
  }

  const Incumbent& winner() const { return incumbents_.front(); }
  bool cut_short() const { return cut_short_; }

 private:
  Target TargetAt(int64_t rows) const {
    return {setting_.target.device, WithRows(setting_.target.problem, rows)};
  }

  // The library picks its kernel for one row count, so it gets no faster with fewer, and may be
  // much slower with more.
  double EstimateOf(const Incumbent& incumbent, int64_t rows) const {
    const Family* const family = incumbent.candidate.family;
    const Config& config = incumbent.candidate.config;
    if (!family->is_library()) return family->Estimate(TargetAt(rows), config);
    return rows > incumbent.tuned_rows ? HUGE_VAL
                                       : family->Estimate(TargetAt(incumbent.tuned_rows), config);
  }

  // Returns them from the highest down.
  std::vector<RowRange> Cells() const {
    std::vector<RowRange> cells;
    for (const auto& [end, shortlist] : shortlists_) {
      if (!cells.empty()) cells.back().least = end + 1;
      cells.push_back({RowRange::Of(end).least, end});
    }
    return cells;
  }

  // Returns the shortlist for a cell's last row, without the kernels that have failed.
  const std::vector<Candidate>& ShortlistAt(int64_t rows) {
    std::vector<Candidate>& shortlist = shortlists_[rows];
    for (const Candidate& faulty : swept_ | std::views::filter(IsFaulty))
      std::erase_if(shortlist, std::bind_front(AreTheSame, std::cref(faulty)));
    return shortlist;
  }

  double LeastEstimateAt(int64_t rows) {
    const std::vector<Candidate>& shortlist = ShortlistAt(rows);
    const auto compiled =
        absl::c_find_if(shortlist, [](const Candidate& c) { return !c.family->is_library(); });
    return compiled == shortlist.end() ? HUGE_VAL : compiled->trial.estimate_us();
  }

  Incumbent* ChooseFor(int64_t rows, Incumbent& previous) {
    const bool cpu = setting_.target.device.backend() == v1::BACKEND_CPU;
    const bool is_long = winner().candidate.first_micros > kLongLaunchMicros;
    const double allowed = cpu ? kCpuRegret : is_long ? kLongLaunchRegret : kGpuRegret;
    const double least = LeastEstimateAt(rows);
    if (std::isinf(least)) return &previous;
    const std::array known = {&incumbents_.front(), &previous};
    for (Incumbent* const one : known) {
      if (one->Holds() && EstimateOf(*one, rows) < allowed * one->regret * least) return one;
    }
    return Race(rows, ShortlistAt(rows), known);
  }

  // `lower` was chosen just below the cell, and `upper` at its end. Tiles seldom run out at a
  // cell's edge, so this returns the last row before the estimates turn against `lower`. If they do
  // not within the cell, they cannot tell where the two cross, and all of it is left to `upper`.
  int64_t ReachOf(const Incumbent& lower, const Incumbent& upper, RowRange cell) const {
    const auto ratio = [&](int64_t rows) {
      return EstimateOf(lower, rows) / EstimateOf(upper, rows);
    };
    const int64_t below = cell.least - 1;
    const double most = kTurn * ratio(below);
    const int64_t stride = CeilDiv(cell.most - below, kRowsScanned);
    for (int64_t rows = below; rows < cell.most; rows += stride) {
      if (ratio(std::min(rows + stride, cell.most)) > most) return rows;
    }
    return below;
  }

  // Has the fastest JIT kernel pass a winner's checks, if the library has only just beaten it.
  Incumbent* FindStandIn() {
    Incumbent& winner = incumbents_.front();
    if (!winner.candidate.family->is_library() || !winner.Holds()) return nullptr;
    const Candidate* best = nullptr;
    double micros = winner.candidate.trial.time_us() + kStandInMicros;
    // A GPU that waits for the host is at full speed, as in the first round.
    const double at_full_speed = winner.candidate.first_micros + kStandInMicros;
    for (const Candidate& each : swept_) {
      if (each.family->is_library() || !each.in_the_race()) continue;
      if (each.trial.time_us() > micros || each.first_micros > at_full_speed) continue;
      best = &each;
      micros = each.trial.time_us();
    }
    if (best == nullptr) return nullptr;
    return Race(winner.tuned_rows, {MakeCandidate(*best->family, best->config, setting_.target)},
                std::array{&winner});
  }

  // Runs a brief sweep in which the known kernels are the baselines. Returns null if it fails.
  Incumbent* Race(int64_t rows, std::vector<Candidate> candidates,
                  std::span<Incumbent* const> known) {
    if (setting_.Overdue()) {
      cut_short_ = true;
      return nullptr;
    }
    Sweep::Setting setting = setting_;
    setting.target = TargetAt(rows);
    setting.brief = true;
    setting.across_range = true;
    setting.report = [](const v1::Progress& /*progress*/) {};
    setting.effort.clear_exhaustive();
    for (const Incumbent* const one : known) {
      if (one->candidate.family->is_library() || !one->Holds()) continue;
      std::erase_if(candidates, std::bind_front(&Incumbent::Is, one));
      candidates.push_back(
          MakeCandidate(*one->candidate.family, one->candidate.config, setting.target));
      candidates.back().is_baseline = true;
      candidates.back().plan = one->candidate.plan;
    }

    const StatusOr<v1::Winner> result = Sweep(std::move(setting), candidates).Run();
    for (const Candidate& faulty : candidates | std::views::filter(IsFaulty)) Bar(faulty, rows);
    if (!result.ok()) {
      spdlog::debug("no alternate for {} rows: {}", rows, MessageOf(result.status()));
      // Only an accident is a reason to tune again. Too little memory for more rows is not.
      cut_short_ |= absl::IsInternal(result.status());
      return nullptr;
    }
    cut_short_ |= result->partial();
    const Candidate& best = *CandidateOf(*result, candidates);
    const auto kept = absl::c_find_if(
        known, [&](const Incumbent* one) { return best.is_baseline && one->Is(best); });
    Incumbent& chosen = kept != known.end() ? **kept : incumbents_.emplace_back(best, rows);
    chosen.regret = EstimateOf(chosen, rows) / LeastEstimateAt(rows);
    return &chosen;
  }

  // Closes a candidate that has failed with `rows`, wherever it is known.
  void Bar(const Candidate& faulty, int64_t rows) {
    const auto close = [&](Candidate& same) {
      same.safe_to_time = false;
      same.Close(faulty.trial.status(),
                 fmt::format("with {} rows: {}", rows, faulty.trial.reason()));
    };
    auto swept = absl::c_find_if(swept_, std::bind_front(AreTheSame, std::cref(faulty)));
    if (swept == swept_.end())
      swept = swept_.insert(swept, MakeCandidate(*faulty.family, faulty.config, setting_.target));
    close(*swept);
    for (Incumbent& one : incumbents_) {
      if (one.Is(faulty)) close(one.candidate);
    }
  }

  RangeSurvey::Shortlists shortlists_;
  const Sweep::Setting& setting_;
  std::vector<Candidate>& swept_;     // These are the main sweep's, and any that have failed since.
  std::deque<Incumbent> incumbents_;  // The winner comes first.
  bool cut_short_ = false;
};

int64_t WorkspaceOf(const v1::Plan& plan) {
  return Formula::From(plan.workspace_bytes())->For({.rows = plan.needs().rows().most()});
}

void AddAlternate(const Part& part, const Target& target, v1::Winner& winner) {
  const Candidate& candidate = part.incumbent->candidate;
  v1::Plan& whole = *winner.mutable_plan();
  v1::Plan& plan = *whole.add_alternates() = candidate.plan;
  v1::Rows& rows = *plan.mutable_needs()->mutable_rows();
  rows.set_least(part.rows.least);
  rows.set_most(part.rows.most);
  plan.set_stand_in(part.stand_in);

  for (const std::string& hash : plan.binaries()) {
    if (!absl::c_linear_search(whole.binaries(), hash)) whole.add_binaries(hash);
  }
  *whole.mutable_workspace_bytes() = Constant(std::max(WorkspaceOf(whole), WorkspaceOf(plan)));
  if (plan.needs().same_device()) whole.mutable_needs()->set_same_device(true);

  v1::Alternate& described = *winner.add_alternates();
  *described.mutable_rows() = rows;
  described.set_stand_in(part.stand_in);
  described.set_tuned_rows(part.incumbent->tuned_rows);
  *described.mutable_trial() = candidate.trial;
  for (const Source& source : candidate.family->Sources(target, candidate.config)) {
    const std::string digest = SourceDigest(source.text);
    if (!absl::c_linear_search(winner.own_sources(), digest)) winner.add_own_sources(digest);
  }
}

}  // namespace

StatusOr<std::vector<SharedBuild>> AddAlternates(RangeSurvey& survey, const Sweep::Setting& setting,
                                                 std::vector<Candidate>& candidates,
                                                 v1::Winner& winner) {
  std::vector<SharedBuild> builds;
  const v1::Rows& holds = winner.plan().needs().rows();
  // A noisy winner of the background is tuned again once the device is idle.
  const bool provisional = winner.partial() || (winner.noisy() && setting.effort.background());
  if (provisional || holds.least() == holds.most()) return builds;

  const Clock::time_point start = Clock::now();
  RangeWalk walk(survey.shortlists(), setting, candidates, winner);
  const std::vector<Part> parts = walk.Walk();
  if (!walk.winner().Holds()) return builds;
  // The library chooses its kernel by the plan's workspace, so that must stay as it was timed.
  const int64_t most_workspace =
      walk.winner().candidate.family->is_library() ? WorkspaceOf(winner.plan()) : INT64_MAX;
  for (const Part& part : parts) {
    if (part.incumbent == &walk.winner() || !part.incumbent->Holds() ||
        WorkspaceOf(part.incumbent->candidate.plan) > most_workspace) {
      continue;
    }
    AddAlternate(part, setting.target, winner);
    absl::c_copy(part.incumbent->candidate.builds, std::back_inserter(builds));
  }
  if (setting.stop.stop_requested()) return absl::CancelledError("the sweep was cancelled");
  winner.set_partial(walk.cut_short());
  winner.set_tuning_seconds(SecondsSince(setting.start));
  spdlog::debug("found {} alternates in {:.3f} s", winner.alternates_size(), SecondsSince(start));
  return builds;
}

}  // namespace gemmtune
