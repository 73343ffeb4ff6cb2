// What a binary is compiled with beside the macros of device/operands.cuh.
//
//   WARP_N           the most rows of weights that a warp multiplies
//   STAGES           the steps that a warp has in flight
//   COPY_BYTES       8 or 16. It divides the rows of both operands, and their addresses
//   RESIDENT_BLOCKS  that a multiprocessor must have registers for
#pragma once

#include "kernels_src/gemm/mx/device/operands.cuh"

using namespace gemmtune::mx::stream;

constexpr int kThreads = kWarps * kWarpThreads;

constexpr int kTiles = WARP_N / kTileRows;
static_assert(WARP_N % kTileRows == 0);
