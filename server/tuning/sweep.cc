#include "server/tuning/sweep.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "kernels_src/reference/source.h"
#include "ops/names.h"
#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

// The range of a winner this quick is checked even after the budget has run out.
constexpr double kCheapLaunchMicros = 1000;
// A winner this slow is then launched no more, if the launch that was checked is its only one.
constexpr double kCostlyLaunchMicros = 1e6;

Status Cancelled() { return absl::CancelledError("the sweep was cancelled"); }

bool Passed(const wire::Measurement& measurement) {
  return measurement.status() == v1::TRIAL_STATUS_TIMED;
}

bool LacksMemory(const wire::Measurement& measurement) {
  return measurement.status() == v1::TRIAL_STATUS_OVER_LIMIT;
}

// The fewest rows that a plan holds for, and both ends of what it holds for in the range of `rows`.
std::vector<int64_t> EdgeRows(int64_t rows, const v1::Rows& holds) {
  const int64_t step = std::max<int64_t>(holds.multiple(), 1);
  const int64_t least_in_range = std::max(RowRange::Of(rows).least, holds.least());
  const std::set<int64_t> edges = {RoundUp(holds.least(), step), RoundUp(least_in_range, step),
                                   holds.most() / step * step};
  return {edges.begin(), edges.end()};
}

}  // namespace

Sweep::Sweep(Setting setting, std::span<Candidate> candidates)
    : setting_(std::move(setting)), candidates_(candidates) {
  const double budget = setting_.effort.budget_seconds();
  deadline_ = budget > 0 ? DeadlineIn(budget) : Clock::time_point::max();
}

StatusOr<v1::Winner> Sweep::Run() {
  GT_RETURN_IF_ERROR(setting_.runner.Start());
  checking_kernels_ = setting_.pool.Request(
      setting_.toolchain, CheckingSource(setting_.target.problem), setting_.urgency);
  Search search(candidates_, SearchLimits::For(setting_.target.device, setting_.pool.size()),
                setting_.effort.exhaustive(),
                [this](const Candidate& candidate) { return MissingBinaries(candidate); });
  while (true) {
    GT_RETURN_IF_ERROR(Explore(search));
    if (BestMicros() == 0) return NothingRuns(candidates_, setting_.target);
    Finals finals(candidates_);
    GT_RETURN_IF_ERROR(RunFinals(finals));
    Candidate* const best = finals.Conclude();
    if (best == nullptr) continue;
    GT_RETURN_IF_ERROR(Confirm(*best));
    if (best->in_the_race()) return Crown(*best, finals);
  }
}

Status Sweep::PrepareRunner() {
  if (checking_kernels_ == nullptr) return OkStatus();
  setting_.pool.Wait([&] { return checking_kernels_->done(); }, setting_.stop,
                     Clock::time_point::max());
  if (setting_.stop.stop_requested()) return Cancelled();
  const SharedBuild build = std::exchange(checking_kernels_, nullptr);
  if (!build->result().ok()) {
    return Unmet("cannot compile the checking kernels: {}", MessageOf(build->result().status()));
  }
  const auto& [device, problem] = setting_.target;
  const double timeout = setting_.effort.trial_timeout_seconds();
  wire::Prepare prepare;
  *prepare.mutable_problem() = problem;
  *prepare.mutable_kernels() = build->result()->binary;
  prepare.set_memory_limit_bytes(setting_.effort.memory_limit_bytes());
  prepare.set_launch_timeout_seconds(timeout > 0 ? timeout : DefaultLaunchTimeout(device, problem));
  GT_RETURN_IF_ERROR(setting_.runner.Prepare(std::move(prepare), setting_.stop));
  spdlog::debug("{:.3f} s: the inputs and the reference are ready", SecondsSince(start_));
  return OkStatus();
}

std::vector<std::string> Sweep::MissingBinaries(const Candidate& candidate) {
  std::vector<std::string> missing;
  for (const Source& source : candidate.family->Sources(setting_.target, candidate.config)) {
    const std::string key = setting_.pool.KeyOf(setting_.toolchain, source);
    const auto [entry, is_new] = found_.try_emplace(key);
    if (is_new) entry->second = setting_.pool.Find(key);
    if (entry->second == nullptr || setting_.compiled_ahead.contains(key)) missing.push_back(key);
  }
  return missing;
}

Status Sweep::Explore(Search& search) {
  for (Search::Wave wave = search.Next(); !wave.empty() && !CutShort(); wave = search.Next()) {
    chosen_ += static_cast<int>(wave.size());
    // A CPU times nothing while it compiles, so a large wave could spend all the budget on that.
    const bool in_parts = setting_.target.device.backend() == v1::BACKEND_CPU &&
                          deadline_ != Clock::time_point::max();
    const size_t part = in_parts ? setting_.pool.size() : wave.size();
    for (size_t first = 0; first < wave.size() && !CutShort(); first += part) {
      GT_RETURN_IF_ERROR(
          TryWave(std::span(wave).subspan(first, std::min(part, wave.size() - first))));
    }
    setting_.compiled_ahead.clear();
    std::erase_if(found_, [](const auto& entry) { return entry.second == nullptr; });
    spdlog::debug("{:.3f} s: a wave of {} is done, and the best is {:.2f} us", SecondsSince(start_),
                  wave.size(), BestMicros());
  }
  return OkStatus();
}

Status Sweep::TryWave(std::span<Candidate* const> wave) {
  for (Candidate* candidate : wave) {
    RequestBuilds(*candidate, setting_.target, setting_.toolchain, setting_.pool, setting_.urgency);
  }
  std::vector<Candidate*> waiting(wave.begin(), wave.end());
  const auto built = [&] { return std::ranges::count_if(waiting, &Candidate::built); };
  if (built() < std::ssize(waiting)) Report(v1::PHASE_COMPILING, tried_ + built(), chosen_);
  GT_RETURN_IF_ERROR(PrepareRunner());

  // Compilers would disturb a CPU's times.
  const bool compile_first = setting_.target.device.backend() == v1::BACKEND_CPU;
  while (!waiting.empty() && !CutShort()) {
    if (setting_.stop.stop_requested()) return Cancelled();
    const int64_t ready = built();
    const bool overdue = Clock::now() >= deadline_;
    if (ready < (compile_first && !overdue ? std::ssize(waiting) : 1)) {
      if (compile_first) Report(v1::PHASE_COMPILING, tried_ + ready, chosen_);
      setting_.pool.Wait([&] { return built() > ready; }, setting_.stop,
                         overdue ? Clock::time_point::max() : deadline_);
      continue;
    }
    const auto next = std::ranges::find_if(waiting, &Candidate::built);
    GT_RETURN_IF_ERROR(Try(**next));
    waiting.erase(next);
    Report(v1::PHASE_TIMING, ++tried_, chosen_);
  }
  for (Candidate* candidate : waiting) candidate->builds.clear();
  return OkStatus();
}

Status Sweep::Try(Candidate& candidate) {
  if (!CompletePlan(candidate, setting_.target, setting_.toolchain)) {
    spdlog::warn("{}: compile_failed: {}", candidate.Describe(), candidate.trial.reason());
    return OkStatus();
  }
  if (setting_.across_range && candidate.plan.needs().rows().multiple() > 1) {
    candidate.Close(v1::TRIAL_STATUS_INDIVISIBLE, "it does not hold for every row count");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(const wire::Measurement measurement, Test(candidate, wire::Test::TRY));
  candidate.trial.set_error(measurement.error());
  candidate.digest = measurement.digest();
  candidate.first_micros = measurement.time_us();
  candidate.safe_to_time = measurement.time_us() > 0;
  if (!Passed(measurement)) {
    Fail(candidate, measurement);
    return OkStatus();
  }
  candidate.trial.set_status(v1::TRIAL_STATUS_TIMED);
  candidate.trial.set_time_us(measurement.time_us());
  candidate.trial.set_samples(1);
  return OkStatus();
}

Status Sweep::RunFinals(Finals& finals) {
  Report(v1::PHASE_CONFIRMING, 0, 2);
  const Clock::time_point start = Clock::now();
  for (auto round = finals.NextRound(0); !round.empty() && !CutShort();
       round = finals.NextRound(SecondsSince(start))) {
    timed_again_ = true;
    for (Candidate* candidate : round) {
      GT_ASSIGN_OR_RETURN(const wire::Measurement sample, Test(*candidate, wire::Test::TIME));
      if (Passed(sample)) {
        finals.Add(*candidate, sample.time_us(), sample.waited_us());
      } else {
        candidate->safe_to_time = false;
        Fail(*candidate, sample);
      }
    }
  }
  spdlog::debug("{:.3f} s: the finals are done", SecondsSince(start_));
  return OkStatus();
}

Status Sweep::Confirm(Candidate& candidate) {
  if (candidate.first_micros >= kCostlyLaunchMicros && !timed_again_ && CutShort()) {
    return CheckRange(candidate);
  }
  Report(v1::PHASE_CONFIRMING, 1, 2);
  GT_ASSIGN_OR_RETURN(wire::Measurement again, Test(candidate, wire::Test::CHECK_DIRTY));
  if (Passed(again)) {
    if (again.digest() == candidate.digest) return CheckRange(candidate);
    again.set_status(v1::TRIAL_STATUS_WRONG_RESULT);
    again.set_reason("the same inputs gave other bits");
  }
  again.set_reason("after repeated launches: " + again.reason());
  Fail(candidate, again);
  return OkStatus();
}

// A plan that is not known to hold across its range is narrowed to the rows that it was tuned for.
Status Sweep::CheckRange(Candidate& candidate) {
  const int64_t rows = RowsOf(setting_.target.problem);
  v1::Rows& holds = *candidate.plan.mutable_needs()->mutable_rows();
  const bool may_narrow = !setting_.across_range;
  if (!may_narrow || candidate.first_micros < kCheapLaunchMicros || !CutShort()) {
    GT_ASSIGN_OR_RETURN(wire::Measurement edges,
                        Test(candidate, wire::Test::CHECK_EDGES, EdgeRows(rows, holds)));
    if (Passed(edges)) return OkStatus();
    if (!may_narrow && LacksMemory(edges)) return absl::ResourceExhaustedError(edges.reason());
    if (may_narrow && (!candidate.vouches_for_range || LacksMemory(edges))) {
      spdlog::debug("{} holds for {} rows only: {}", candidate.Describe(), rows, edges.reason());
      GT_ASSIGN_OR_RETURN(edges, Test(candidate, wire::Test::CHECK_EDGES, {rows}));
    }
    if (!Passed(edges) && !LacksMemory(edges)) {
      Fail(candidate, edges);
      return OkStatus();
    }
  }
  holds.set_least(rows);
  holds.set_most(rows);
  return OkStatus();
}

v1::Winner Sweep::Crown(const Candidate& candidate, const Finals& finals) {
  v1::Winner winner;
  *winner.mutable_problem() = setting_.target.problem;
  *winner.mutable_device() = setting_.target.device;
  winner.set_family(candidate.trial.family());
  *winner.mutable_config() = candidate.trial.config();
  *winner.mutable_plan() = candidate.plan;
  winner.set_time_us(candidate.trial.time_us());
  winner.set_spread(candidate.trial.spread());
  winner.set_noisy(finals.IsNoisy(candidate));
  winner.set_partial(partial_);
  bool all_tried = true;
  for (Candidate& other : candidates_) {
    if (other.is_baseline && other.family->is_library()) {
      winner.set_library_time_us(finals.TimeOf(other));
    } else if (other.is_baseline) {
      winner.set_default_time_us(finals.TimeOf(other));
    }
    if (other.is_rival && other.trial.status() == v1::TRIAL_STATUS_TIMED) {
      *winner.mutable_built_in() = other.trial;
    }
    if (!other.open()) continue;
    other.Close(v1::TRIAL_STATUS_PRUNED,
                partial_ ? "the budget ran out" : "the search passed over it");
    all_tried = false;
  }
  winner.set_exhaustive(all_tried);
  winner.set_tuned_at_ms(std::chrono::duration_cast<std::chrono::milliseconds>(
                             std::chrono::system_clock::now().time_since_epoch())
                             .count());
  winner.set_tuning_seconds(SecondsSince(start_));
  return winner;
}

StatusOr<wire::Measurement> Sweep::Test(Candidate& candidate, wire::Test::Kind kind,
                                        const std::vector<int64_t>& rows) {
  wire::Test test;
  test.set_kind(kind);
  test.set_id(static_cast<int>(&candidate - candidates_.data()));
  *test.mutable_plan() = candidate.plan;
  test.set_best_us(BestMicros());
  test.set_known_us(candidate.first_micros);
  test.mutable_rows()->Add(rows.begin(), rows.end());
  std::vector<const v1::Binary*> binaries;
  binaries.reserve(candidate.builds.size());
  for (const SharedBuild& build : candidate.builds) binaries.push_back(&build->result()->binary);
  const Clock::time_point start = Clock::now();
  GT_ASSIGN_OR_RETURN(const wire::Measurement measurement,
                      setting_.runner.Test(std::move(test), binaries, setting_.stop));
  spdlog::trace("{:.4f} s: {} in {:.2f} ms gives {:.2f} us for {}", SecondsSince(start_),
                wire::Test::Kind_Name(kind), SecondsSince(start) * 1e3, measurement.time_us(),
                candidate.Describe());
  return measurement;
}

void Sweep::Fail(Candidate& candidate, const wire::Measurement& measurement) {
  const v1::TrialStatus status = measurement.status();
  const bool routine = candidate.family->is_library() || LacksMemory(measurement);
  spdlog::log(routine ? spdlog::level::debug : spdlog::level::warn, "{}: {}: {}",
              candidate.Describe(), NameOf(status), measurement.reason());
  candidate.safe_to_time &= candidate.family->is_library();
  candidate.Close(status, measurement.reason());
}

bool Sweep::CutShort() {
  const bool cut = Clock::now() >= deadline_ && BestMicros() > 0;
  partial_ |= cut;
  return cut;
}

double Sweep::BestMicros() const {
  double best = 0;
  for (const Candidate& candidate : candidates_) {
    const double micros = candidate.trial.time_us();
    if (candidate.in_the_race() && (best == 0 || micros < best)) best = micros;
  }
  return best;
}

void Sweep::Report(v1::Phase phase, int64_t done, int64_t total) const {
  v1::Progress progress;
  progress.set_phase(phase);
  progress.set_done(static_cast<int>(done));
  progress.set_total(static_cast<int>(total));
  progress.set_best_time_us(BestMicros());
  setting_.report(progress);
}

}  // namespace gemmtune
