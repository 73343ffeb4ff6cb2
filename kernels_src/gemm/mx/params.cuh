// What the MX kernels and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::mx {

// A register of each lane covers a strip of rows. The tensor cores take two of weights at a time.
constexpr int kRowLanes = 4;
constexpr int kStripRows = 32 / kRowLanes;
constexpr int kTileStrips = 2;
constexpr int kTileRows = kTileStrips * kStripRows;

struct Operands {
  arg::Matrix a;
  arg::Matrix a_scale;
  arg::Matrix b;
  arg::Matrix b_scale;
  arg::Matrix out;
  arg::Int out_type;
  arg::Int m;
  arg::Int n;
  arg::Int k_blocks;
};

namespace stream {

constexpr int kWarps = 8;

// Each of the lanes that share a row takes one block of it. That is a step along K.
constexpr int kStepBlocks = kRowLanes;

struct Params {
  Operands operands;
  // Each team of warps has `team_rows` of the weights, and the first `longer_teams` have one more.
  arg::Int team_rows;
  arg::Int longer_teams;
  arg::Int log2_split;       // A team has 2^log2_split warps, which take the steps in turn.
  arg::Int prefetch_blocks;  // This many MX blocks of each row go to L2 before the PDL wait.
};

}  // namespace stream

namespace wgmma {

// In a longer ring, some warps' first steps would queue behind the later ones of others.
constexpr int kStages = 2;

// Each of the lanes that share a row takes two neighbouring blocks of it. That is a step along K.
constexpr int kLaneBlocks = 2;
constexpr int kStepBlocks = kRowLanes * kLaneBlocks;

// A warp dequantizes at most this many units of tokens in a phase. See tokens.cuh.
constexpr int kWarpUnits = 2;
constexpr int kBarriersBytes = 1024;

struct Params {
  arg::TensorMap weights;  // Its elements are bytes, and a box is one step of a tile.
  Operands operands;
  arg::Int tiles;        // A CTA has this many.
  arg::Int turns;        // The warpgroups that share a tile, and take the steps in turn.
  arg::Int log2_split;   // It counts a cluster's CTAs, each of which has a run of the steps.
  arg::Int block_steps;  // The length of such a run.
  arg::Int phase_steps;  // Those whose tokens are in shared memory at once: a multiple of turns.
  arg::Int prefetch;     // Bring each warp's first step into L2 before the kernel ahead has ended.
  arg::Int stagger;      // Ask for its second only when the tokens have come.
};

}  // namespace wgmma
}  // namespace gemmtune::mx
