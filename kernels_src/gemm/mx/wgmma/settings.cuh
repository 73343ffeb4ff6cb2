// How a CTA's work and shared memory are divided.
#pragma once

#define MMA_COLUMNS BLOCK_M

#include "kernels_src/device/wgmma.cuh"
#include "kernels_src/gemm/mx/device/scale_panel.cuh"
#include "kernels_src/gemm/sm90/device/instructions.cuh"

using namespace gemmtune::mx::wgmma;

using Accumulators = Slab;  // It has a fragment for each strip of tokens.

constexpr int kMostThreads = 512;

constexpr int kWeightRowBytes = kStepBlocks * sizeof(WeightBlock);
constexpr int kWeightStepBytes = kTileRows * kWeightRowBytes;
constexpr int kTokenStepBytes = BLOCK_M * kStepBlocks * sizeof(Pairs);
using Scales = ScalePanel<kTileRows, kStepBlocks>;

// A warp's share of the product.
struct Share {
  int warp;
  int warps;
  int tile;       // It counts within the CTA.
  int turn;       // Which of the tile's warps this is.
  int stride;     // It counts steps.
  int rank;       // It is the CTA's rank in its cluster.
  int first_row;  // The CTA's weights start here.
  int first_step;
  int end_step;
  Rows tokens;

  DEVICE_FUNCTION explicit Share(const Params& params)
      : warp(Warp()),
        warps(blockDim.x / kWarpThreads),
        stride(params.turns),
        rank(RankInCluster()),
        tokens(TokensOfBlock(params.operands)) {
    const int tiles = params.tiles;
    const int steps = (static_cast<int>(params.operands.k_blocks) + kStepBlocks - 1) / kStepBlocks;
    turn = (warp >= tiles) + (warp >= 2 * tiles) + (warp >= 3 * tiles);
    tile = warp - turn * tiles;
    first_row = ClusterIndex() * tiles * kTileRows;
    first_step = rank * static_cast<int>(params.block_steps);
    end_step = min(first_step + static_cast<int>(params.block_steps), steps);
  }
};

// Addresses in shared memory. What is swizzled starts on 1024 bytes.
struct Layout {
  static constexpr int kBarrierBytes = 8;

  u32 partials_barrier;
  u32 ring_barriers;  // This warp's, as are the next two.
  u32 ring_weights;
  u32 ring_scales;
  u32 tokens;
  u32 parts;  // In the place of all but the barriers, once those are done with.

  DEVICE_FUNCTION Layout(const Params& params, const Share& share) {
    const int stage = share.warp * kStages;
    partials_barrier = SharedBase();
    ring_barriers = partials_barrier + (1 + stage) * kBarrierBytes;
    parts = tokens = partials_barrier + kBarriersBytes;
    const u32 weights = tokens + static_cast<int>(params.phase_steps) * kTokenStepBytes;
    ring_weights = weights + stage * kWeightStepBytes;
    ring_scales = weights + share.warps * kStages * kWeightStepBytes + stage * Scales::kBytes;
  }
};
