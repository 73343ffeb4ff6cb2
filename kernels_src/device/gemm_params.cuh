// The parameters that a kernel for any GemmSpec starts with. GemmParamsOf fills them in.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune {

struct GemmParams {
  arg::Operand a;
  arg::Operand b;
  arg::Operand out;  // With split-K, it has a matrix of f32 for each partial.
  arg::Operand a_scale;
  arg::Operand b_scale;
  arg::Ptr<const u8> bias;  // It has the result's type, and may be null.
  arg::Ptr<const i64> row_counts;
  arg::Int m;
  arg::Int n;
  arg::Int k;
  arg::Int groups;  // A batched GEMM has its batch size here.
  arg::Int zero_unused_rows;
};

}  // namespace gemmtune
