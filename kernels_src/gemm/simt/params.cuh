// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::f32 {

// This padding keeps a stage's lines aligned to 16 bytes, and starts eight neighbouring ones in
// different banks.
constexpr int kPadding = 4;

struct Params {
  arg::Operand a;
  arg::Operand b;
  arg::Operand out;  // It has a matrix for each K split of each GEMM.
  arg::Ptr<const float> bias;
  arg::Int m;
  arg::Int n;
  arg::Int k;
  arg::Int parts;        // The CTAs that share a tile's K.
  arg::Int split_depth;  // A multiple of block_k.
  arg::Int out_aligned;
};

}  // namespace gemmtune::f32
