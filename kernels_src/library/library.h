#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

// The first few choices of cuBLASLt's heuristic. The first is what PyTorch runs.
const Family& CublasLtFamily();

// The same for hipBLASLt.
const Family& HipBlasLtFamily();

}  // namespace gemmtune
