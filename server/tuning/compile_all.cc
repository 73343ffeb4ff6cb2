#include "server/tuning/compile_all.h"

#include <algorithm>

namespace gemmtune {

StatusOr<v1::CompileResult> CompileAll(std::span<Candidate> candidates, const Target& target,
                                       const Toolchain& toolchain, CompilePool& pool,
                                       const std::stop_token& stop,
                                       const std::function<void(const v1::Progress&)>& report) {
  for (Candidate& candidate : candidates) {
    if (!candidate.open()) continue;
    for (const Source& source : candidate.family->Sources(target, candidate.config)) {
      candidate.builds.push_back(pool.Request(toolchain, source));
    }
  }
  v1::Progress progress;
  progress.set_phase(v1::PHASE_COMPILING);
  progress.set_total(static_cast<int>(candidates.size()));
  const auto built = [&] { return std::ranges::count_if(candidates, &Candidate::built); };
  for (int64_t done = built(); done < progress.total(); done = built()) {
    progress.set_done(static_cast<int>(done));
    if (report) report(progress);
    pool.Wait([&] { return built() > done; }, stop, Clock::time_point::max());
    if (stop.stop_requested()) return absl::CancelledError("the request was cancelled");
  }

  v1::CompileResult result;
  result.set_cached(true);
  for (Candidate& candidate : candidates) {
    if (!std::ranges::all_of(candidate.builds, &Build::from_store)) result.set_cached(false);
    if (candidate.open() && CompletePlan(candidate, target, toolchain)) {
      candidate.trial.set_status(v1::TRIAL_STATUS_COMPILED);
      (*result.mutable_plans())[result.trials_size()] = candidate.plan;
    }
    *result.add_trials() = candidate.trial;
  }
  return result;
}

}  // namespace gemmtune
