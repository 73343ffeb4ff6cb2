// mx_gemm with few tokens, in one launch that keeps the weights packed as far as the registers.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

// For sm_90.
const Family& MxWgmmaFamily();

// For sm_80 and later.
const Family& MxStreamFamily();

}  // namespace gemmtune
