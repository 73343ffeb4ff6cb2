#include "server/tuning/early_trials.h"

#include <algorithm>
#include <cmath>

namespace gemmtune {
namespace {

// Low clocks make a launch up to a third longer. A drift under the least is noise.
constexpr double kMostDrift = 1.35;
constexpr double kLeastDrift = 1.02;

}  // namespace

Status RetimeEarlyTrials(std::span<Candidate* const> tried, double reach, const Retimer& retime) {
  double best = HUGE_VAL;
  for (const Candidate* candidate : tried) {
    if (candidate->in_the_race()) best = std::min(best, candidate->first_micros);
  }
  // The clocks only rise, so no trial has drifted more than the one before it.
  double drift = kMostDrift;
  for (Candidate* candidate : tried) {
    const bool contends =
        candidate->in_the_race() && candidate->first_micros <= drift * reach * best;
    if (!contends && !candidate->is_compared()) continue;
    if (candidate->first_micros > kSelfHeatingMicros) continue;
    GT_ASSIGN_OR_RETURN(const std::optional<double> micros, retime(*candidate));
    if (!micros.has_value()) continue;
    drift = candidate->first_micros / *micros;
    if (drift < kLeastDrift) break;
    candidate->first_micros = *micros;
    if (candidate->trial.status() == v1::TRIAL_STATUS_TIMED) candidate->trial.set_time_us(*micros);
    if (candidate->in_the_race()) best = std::min(best, *micros);
  }
  return OkStatus();
}

}  // namespace gemmtune
