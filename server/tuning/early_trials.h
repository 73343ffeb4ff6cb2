// A sweep that follows heavy work begins while the device's clocks are still low. The most
// promising candidates are tried first, so they are the ones that would miss the finals.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/status.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// Returns a candidate's time now, or nothing if it cannot be timed.
using Retimer = std::function<StatusOr<std::optional<double>>(Candidate&)>;

// `tried` is in the order of the trials. From its start, each baseline, and each candidate that may
// be within the factor `reach` of the best, gets a new first time, until one is no faster than it
// was.
Status RetimeEarlyTrials(std::span<Candidate* const> tried, double reach, const Retimer& retime);

}  // namespace gemmtune
