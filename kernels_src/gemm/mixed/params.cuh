// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/gemm_parts.cuh"

namespace gemmtune::mixed {

constexpr int kTileRows = 16;  // One mma.sync takes this many rows of weights.
// In one turn a warp takes a line of this many bytes from each of its rows.
constexpr int kLineBytes = 128;
// A token's row in a stage is padded by this many bytes, so that eight lie in different banks.
constexpr int kTokenPadding = 16;
// The rows of a warp's accumulators are padded by this many floats in shared memory, to spread them
// over its banks.
constexpr int kPartialPadding = 4;

struct Params {
  arg::Operand a;
  arg::Int m;
  arg::Int k;
  arg::Int tiles_m;  // A GEMM that is not grouped has this many.
  arg::Int tiles_n;
  arg::Int split_turns;         // Each K split has this many turns, shared among its teams.
  arg::Int prefetching_blocks;  // These bring weights into L2 before the PDL wait,
  arg::Int prefetch;            // for this many of their stages.
  arg::Ptr<const i64> row_counts;
  arg::Int groups;
  GemmParts weights;  // With split-K, the result has a matrix of f32 for each partial.
};

}  // namespace gemmtune::mixed
