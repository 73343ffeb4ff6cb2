// Compiling candidates with no device to try them on.
#pragma once

#include <functional>
#include <span>
#include <stop_token>

#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/compile/pool.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// Compiles each open candidate. The result has the plans of those that compiled. `report` may be
// empty.
StatusOr<v1::CompileResult> CompileAll(std::span<Candidate> candidates, const Target& target,
                                       const Toolchain& toolchain, CompilePool& pool,
                                       const std::stop_token& stop,
                                       const std::function<void(const v1::Progress&)>& report);

}  // namespace gemmtune
