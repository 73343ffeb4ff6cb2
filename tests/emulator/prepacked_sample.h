#pragma once

#include <random>
#include <vector>

#include "ops/gemm_spec.h"
#include "tests/emulator/tensor.h"

namespace gemmtune {

// Draws quantized weights as a checkpoint would hold them, and packs them into `packed`. Returns
// what they stand for: by matrix, row, then K. Each is exact in bf16 and, but for a power of two,
// in f16.
std::vector<double> DrawPrepacked(const GemmSpec& spec, std::mt19937& random, Tensor& packed);

}  // namespace gemmtune
