// What a request for a user's kernel is about. The kernel must have passed CheckKernel.
#pragma once

#include "base/status.h"
#include "gemmtune/v1/kernel.pb.h"
#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// The normalized problem, with the kernel's fields for those that `given` leaves out.
// INVALID_ARGUMENT if the kernel computes something else.
StatusOr<v1::Problem> ProblemFor(const v1::UserKernel& kernel, const v1::Problem& given);

// The normalized scope that names the kernel and its version. That changes with the source and with
// anything that the manifest says, but not with the manifest's comments or the order of its keys.
StatusOr<v1::Scope> ScopeFor(const v1::UserKernel& kernel, v1::Scope given);

}  // namespace gemmtune
