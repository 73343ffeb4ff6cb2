// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/gemm_params.cuh"
#include "kernels_src/device/sections.cuh"

namespace gemmtune::mixed {

constexpr int kTileRows = 16;  // One mma.sync takes this many rows of weights.
// In one turn a warp takes a line of this many bytes from each of its rows.
constexpr int kLineBytes = 128;
// The rows of a warp's accumulators are padded by this many floats in shared memory, to spread them
// over its banks.
constexpr int kPartialPadding = 4;

struct OwnParams {
  Sections<arg::Int> sections;
  arg::Int tiles_m;  // A GEMM that is not grouped has this many.
  arg::Int tiles_n;
  arg::Int split_turns;         // Each K split has this many turns, shared among its teams.
  arg::Int prefetching_blocks;  // These bring weights into L2 before the PDL wait.
};

struct Params : GemmParams, OwnParams {};

}  // namespace gemmtune::mixed
