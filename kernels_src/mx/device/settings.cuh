// What a binary is compiled with, and what a launch is given.
//
//   TYPE             the format of the weights
//   WEIGHT_ONLY      whether the tokens are bf16, and not of that format too
//   BLOCK_M          the tokens of a block
//   WARP_N           the most rows of weights that a warp multiplies
//   WARPS            of a block
//   STAGES           the steps that a warp has in flight
//   COPY_BYTES       8 or 16. It divides the rows of both operands, and their addresses
//   RESIDENT_BLOCKS  that a multiprocessor must have registers for
#pragma once

#include "kernels_src/common/cuda.cuh"
#include "kernels_src/common/mx.cuh"

constexpr int kThreads = WARPS * kWarpThreads;

// The four lanes that share a row of an mma each take one block of it. That is a step along K.
constexpr int kStepBlocks = 4;

// The rows of an mma that a register of each lane covers. Weights take two such, and tokens one.
constexpr int kStripRows = kWarpThreads / kStepBlocks;
constexpr int kTileStrips = 2;
constexpr int kTileRows = kTileStrips * kStripRows;

constexpr int kTiles = WARP_N / kTileRows;
constexpr int kTokenStrips = BLOCK_M / kStripRows;
static_assert(WARP_N % kTileRows == 0 && BLOCK_M % kStripRows == 0);

DEVICE_FUNCTION int RowOfLane() { return Lane() / kStepBlocks; }
DEVICE_FUNCTION int BlockOfLane() { return Lane() % kStepBlocks; }

struct Matrix {
  u8* data;
  i64 pitch;

  DEVICE_FUNCTION u8* Row(i64 index) const { return data + index * pitch; }
};

struct Params {
  Matrix a;
  Matrix a_scale;
  Matrix b;
  Matrix b_scale;
  Matrix out;
  i64 out_type;
  i64 m;
  i64 k_blocks;
  // Each team of warps has `team_rows` of the weights, and the first `longer_teams` have one more.
  i64 team_rows;
  i64 longer_teams;
  i64 log2_split;       // Of the warps in a team, which take the steps in turn.
  i64 prefetch_blocks;  // Of each row, that are brought into L2 before the kernel ahead has ended.
  i64 lead_blocks;
  i64 ahead_blocks, y, z;
  struct alignas(64) {
    u8 b[128];
  } map;
};
