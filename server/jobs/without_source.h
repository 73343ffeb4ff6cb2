#pragma once

#include <string>

#include "gemmtune/v1/kernel.pb.h"

namespace gemmtune {

// `reason` without the lines in which a compiler quotes the kernel's source. Whoever may look at a
// job reads its reasons.
std::string WithoutSource(const std::string& reason, const v1::UserKernel& kernel);

}  // namespace gemmtune
