#include "server/tuning/sweep.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <optional>
#include <utility>

#include "kernels_src/framework/embedded.h"
#include "kernels_src/reference/source.h"
#include "ops/problem.h"
#include "server/tuning/early_trials.h"
#include "server/tuning/listing.h"

namespace gemmtune {
namespace {

// The range of a winner this quick is checked even after the budget has run out.
constexpr double kCheapLaunchMicros = 1000;
// A winner this slow is then launched no more, if the launch that was checked is its only one.
constexpr double kCostlyLaunchMicros = 1e6;
// In a brief sweep, a new kernel must win by this factor.
constexpr double kClearWin = 1.015;

Status Cancelled() { return absl::CancelledError("the sweep was cancelled"); }

}  // namespace

Sweep::Sweep(Setting setting, std::span<Candidate> candidates)
    : setting_(std::move(setting)),
      candidates_(candidates),
      provider_(setting_.pool, setting_.target, setting_.toolchain, setting_.urgency),
      limits_(SearchLimits::For(setting_.target.device, setting_.pool.size(), setting_.brief)),
      search_(candidates, limits_, setting_.effort.exhaustive(), provider_),
      validator_(setting_.runner, candidates, RowsOf(setting_.target.problem),
                 setting_.across_range, setting_.stop) {}

StatusOr<v1::Winner> Sweep::Run(const std::function<void()>& on_ordered) {
  GT_RETURN_IF_ERROR(PrepareRunner(on_ordered));
  bool brief_finals = setting_.brief;
  while (true) {
    GT_RETURN_IF_ERROR(Explore());
    if (BestMicros(candidates_) == 0) return NothingRuns(candidates_, setting_.target);
    GT_RETURN_IF_ERROR(CorrectForDrift());
    if (BestMicros(candidates_) == 0) continue;  // They have failed since, but others may not.
    const auto kind_for = brief_finals ? Finals::BriefKindFor : Finals::KindFor;
    Finals finals(candidates_, limits_.finalists_reach,
                  kind_for(setting_.target, BestMicros(candidates_)));
    GT_RETURN_IF_ERROR(RunFinals(finals));
    Candidate* best = finals.Conclude();
    if (best == nullptr) continue;
    if (Candidate* const incumbent = IncumbentBeside(*best)) {
      best = incumbent;
    } else if (brief_finals && Finals::MayFadeAtThePowerLimit(setting_.target, *best)) {
      brief_finals = false;
      continue;
    } else {
      GT_RETURN_IF_ERROR(Confirm(*best));
      if (!best->in_the_race()) continue;
    }
    if (limits_.compiles_while_timing && !partial_) setting_.backlog.Add(provider_.Outstanding());
    return MakeWinner(*best, finals);
  }
}

// The first binaries are compiled while the runner opens the device and works out the reference.
Status Sweep::PrepareRunner(const std::function<void()>& on_ordered) {
  GT_RETURN_IF_ERROR(setting_.runner.Start());
  std::vector<SharedBuild> kernels;
  for (const Source& source : CheckingSources(setting_.target.problem))
    kernels.push_back(setting_.pool.Request(setting_.toolchain, source, setting_.urgency));
  search_.Begin();
  on_ordered();
  if (!provider_.Outstanding().empty()) Report(v1::PHASE_COMPILING, 0, search_.expected_trials());
  setting_.pool.Wait([&] { return std::ranges::all_of(kernels, &Build::done); }, setting_.stop,
                     Clock::time_point::max());
  if (setting_.stop.stop_requested()) return Cancelled();
  ipc::Prepare prepare;
  for (const SharedBuild& build : kernels) {
    if (!build->result().ok()) {
      return Error(build->had_accident() ? StatusCode::kInternal : StatusCode::kFailedPrecondition,
                   "cannot compile the checking kernels: {}", MessageOf(build->result().status()));
    }
    *prepare.add_kernels() = build->result()->binary;
  }
  *prepare.mutable_problem() = setting_.target.problem;
  prepare.set_memory_limit_bytes(setting_.effort.memory_limit_bytes());
  prepare.set_launch_timeout_seconds(setting_.effort.trial_timeout_seconds());
  prepare.set_background(setting_.effort.background());
  prepare.set_same_range(setting_.brief);
  GT_RETURN_IF_ERROR(
      setting_.runner.Prepare(std::move(prepare), setting_.stop, setting_.is_awaited));
  spdlog::debug("{:.3f} s: the inputs and the reference are ready", SecondsSince(setting_.start));
  return OkStatus();
}

Status Sweep::Explore() {
  double waited_seconds = 0;
  while (true) {
    if (setting_.stop.stop_requested()) return Cancelled();
    provider_.Refresh();
    const bool overdue = setting_.Overdue();
    const Search::Move move = search_.Next(overdue);
    if (move.done() || CutShort()) break;
    if (move.candidate != nullptr) {
      GT_RETURN_IF_ERROR(Try(*move.candidate));
      Report(v1::PHASE_TIMING, search_.trials(), search_.expected_trials());
    } else {
      Report(v1::PHASE_COMPILING, search_.trials(), search_.expected_trials());
      const Clock::time_point start = Clock::now();
      provider_.Wait(setting_.stop, overdue ? Clock::time_point::max() : setting_.deadline);
      waited_seconds += SecondsSince(start);
    }
  }
  spdlog::debug("{:.3f} s: {} trials are done, after {:.3f} s of waiting for compilers",
                SecondsSince(setting_.start), search_.trials(), waited_seconds);
  return OkStatus();
}

Status Sweep::Try(Candidate& candidate) {
  tried_.push_back(&candidate);
  candidate.builds = provider_.BuildsOf(candidate);
  if (CompletePlan(candidate, setting_.target, setting_.toolchain))
    return validator_.Try(candidate);
  spdlog::warn("{}: compile_failed: {}", candidate.Describe(), candidate.trial.reason());
  return OkStatus();
}

Status Sweep::CorrectForDrift() {
  const auto retime = [&](Candidate& candidate) -> StatusOr<std::optional<double>> {
    if (setting_.Overdue()) return std::nullopt;
    GT_ASSIGN_OR_RETURN(const auto sample, validator_.Sample(candidate, /*sustained=*/false));
    return sample.has_value() ? std::optional(sample->time_us()) : std::nullopt;
  };
  return RetimeEarlyTrials(std::exchange(tried_, {}), limits_.finalists_reach, retime);
}

Status Sweep::RunFinals(Finals& finals) {
  Report(v1::PHASE_CONFIRMING, 0, 2);
  const double start = setting_.runner.seconds_worked();
  for (auto round = finals.NextRound(0); !round.empty() && !CutShort();
       round = finals.NextRound(setting_.runner.seconds_worked() - start)) {
    timed_again_ = true;
    for (Candidate* candidate : round) {
      GT_ASSIGN_OR_RETURN(const auto sample, validator_.Sample(*candidate, finals.sustained()));
      if (sample.has_value()) finals.Add(*candidate, sample->time_us(), sample->waited_us());
    }
  }
  spdlog::debug("{:.3f} s: the finals are done", SecondsSince(setting_.start));
  return OkStatus();
}

Candidate* Sweep::IncumbentBeside(const Candidate& best) const {
  if (!setting_.brief) return nullptr;
  const auto found = std::ranges::find_if(candidates_, [&](const Candidate& each) {
    return each.is_baseline && each.in_the_race() &&
           each.trial.time_us() <= kClearWin * best.trial.time_us();
  });
  return found == candidates_.end() ? nullptr : &*found;
}

Status Sweep::Confirm(Candidate& candidate) {
  const bool too_costly =
      candidate.first_micros >= kCostlyLaunchMicros && !timed_again_ && CutShort();
  if (!too_costly) {
    Report(v1::PHASE_CONFIRMING, 1, 2);
    GT_RETURN_IF_ERROR(validator_.CheckRepeats(candidate));
    if (!candidate.in_the_race()) return OkStatus();
  }
  if (setting_.across_range || candidate.first_micros < kCheapLaunchMicros || !CutShort()) {
    return validator_.CheckRange(candidate);
  }
  if (!too_costly) return validator_.CheckOwnRows(candidate);
  validator_.Narrow(candidate);
  return OkStatus();
}

v1::Winner Sweep::MakeWinner(const Candidate& candidate, const Finals& finals) {
  v1::Winner winner;
  *winner.mutable_problem() = setting_.target.problem;
  *winner.mutable_device() = setting_.target.device;
  winner.set_family(candidate.trial.family());
  *winner.mutable_config() = candidate.trial.config();
  *winner.mutable_plan() = candidate.plan;
  for (const Source& source : candidate.family->Sources(setting_.target, candidate.config)) {
    winner.add_own_sources(SourceDigest(source.text));
  }
  winner.set_time_us(candidate.trial.time_us());
  winner.set_timing_method(TimingMethodOf(setting_.target.device));
  winner.set_spread(candidate.trial.spread());
  winner.set_noisy(finals.IsNoisy(candidate));
  const bool had_accident = std::ranges::any_of(candidates_, &Candidate::had_accident);
  winner.set_partial(partial_ || had_accident);
  winner.set_exhaustive(!had_accident && std::ranges::none_of(candidates_, &Candidate::open));
  for (Candidate& other : candidates_) {
    if (other.is_baseline && other.family->is_library()) {
      winner.set_library_time_us(finals.TimeOf(other));
    } else if (other.is_baseline) {
      winner.set_default_time_us(finals.TimeOf(other));
    }
    if (other.is_rival && other.trial.status() == v1::TRIAL_STATUS_TIMED) {
      *winner.mutable_built_in() = other.trial;
    }
    if (other.open()) {
      other.Close(v1::TRIAL_STATUS_PRUNED,
                  partial_ ? "the budget ran out" : "the search passed over it");
    }
  }
  winner.set_tuned_at_ms(absl::ToUnixMillis(absl::Now()));
  winner.set_tuning_seconds(SecondsSince(setting_.start));
  return winner;
}

bool Sweep::CutShort() {
  const bool cut = setting_.Overdue() && BestMicros(candidates_) > 0;
  partial_ |= cut;
  return cut;
}

void Sweep::Report(v1::Phase phase, int done, int total) const {
  v1::Progress progress;
  progress.set_phase(phase);
  progress.set_done(done);
  progress.set_total(total);
  progress.set_best_time_us(BestMicros(candidates_));
  setting_.report(progress);
}

}  // namespace gemmtune
