// What the CPU's GEMM kernels and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::cpu {

// An operand that the GEMM lacks is null.
struct Params {
  arg::Operand a, b, out, a_scale, b_scale;
  arg::Ptr<const u8> bias;
  arg::Ptr<const i64> row_counts;
  arg::Int m, n, k, batches;
  arg::Int grouping;
  arg::Int zero_unused_rows;
  arg::Int block_m, block_n, block_k;
  // With split-K, this holds the fp32 partials: M rows for each GEMM, for each split.
  arg::Operand parts;
  arg::Int split_k;
};

struct MxParams {
  arg::Matrix a, a_scale, b, b_scale, out;
  arg::Int weight_only;
  arg::Int m, n, k;
  arg::Int block_m, block_n, block_k;
  arg::Ptr<const u8> bias;
};

}  // namespace gemmtune::cpu
