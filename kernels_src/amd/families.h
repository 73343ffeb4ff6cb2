// The kernel family for the matrix cores of AMD GPUs: MFMA on Instinct, and WMMA on Radeon.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

// It serves every product whose type the architecture has a matrix instruction for, and mx_gemm.
const Family& AmdMatrixFamily();

}  // namespace gemmtune
