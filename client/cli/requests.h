// Turns flags into requests. Whatever can be checked without a server is checked here.
#pragma once

#include "base/status.h"
#include "client/cli/options.h"
#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

StatusOr<v1::Scope> ScopeOf(const Options& options);
StatusOr<v1::DeviceSelector> SelectorOf(const Options& options);
v1::Effort EffortOf(const Options& options);

// Has an empty selector name the back end's first device. Left to itself, a server would pick its
// first GPU, whatever a kernel is written for. A Triton kernel, which has no back end, takes that.
void DefaultTo(v1::Backend backend, v1::DeviceSelector& selector);

StatusOr<v1::TuneRequest> TuneRequestOf(const Options& options);
StatusOr<v1::LookupRequest> LookupRequestOf(const Options& options);
StatusOr<v1::CompileRequest> CompileRequestOf(const Options& options);

}  // namespace gemmtune
