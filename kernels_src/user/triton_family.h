// A user's Triton kernel, as a family. The kernel must have passed CheckKernel, and the target's
// problem come from ProblemFor. See docs/triton.md.
#pragma once

#include <memory>

#include "gemmtune/v1/kernel.pb.h"
#include "gemmtune/v1/triton.pb.h"
#include "kernels_src/framework/family.h"

namespace gemmtune {

// Only running a kernel's module tells its candidates. This is what a compile worker is given to do
// that, and the code that comes of it is a serialized v1::TritonDescription.
Source TritonDescriptionSource(const v1::UserKernel& kernel, const Target& target);

// The family is to be asked only about that target. INVALID_ARGUMENT if the manifest's expressions
// use a name that a candidate lacks.
StatusOr<std::unique_ptr<Family>> MakeTritonFamily(v1::UserKernel kernel, const Target& target,
                                                   const v1::TritonDescription& description);

}  // namespace gemmtune
