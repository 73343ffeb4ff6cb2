// The kernel families of the CPU back end.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

// "cpu_packed" serves every Product.
const Family& CpuPackedFamily();

// "cpu_dot" serves those with few rows whose operands both run along K.
const Family& CpuDotFamily();

// "cpu_mx", "cpu_shuffle" and "cpu_sum" each serve every problem of one operation.
const Family& CpuMxFamily();
const Family& CpuShuffleFamily();
const Family& CpuSumFamily();

}  // namespace gemmtune
