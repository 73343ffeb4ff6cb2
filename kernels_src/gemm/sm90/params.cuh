// What the Hopper kernels and the host share.
#pragma once

#include "kernels_src/device/gemm_parts.cuh"

namespace gemmtune::hopper {

constexpr int kWarpgroupThreads = 128;
constexpr int kMmaRows = 64;
// A stage holds one step along K: this many bytes for each token and weight row.
constexpr int kStepBytes = 128;
// Beside prepacked weights, and beside MX ones, a step of the tokens is this many boxes of that
// size.
constexpr int kMixedStepBoxes = 2;
constexpr int kPackedStepBoxes = 4;
// With TMA, each thread of two consumers, or of three, has this many registers once the producer
// has given up its own.
constexpr int kRegistersOfTwoConsumers = 232;
constexpr int kRegistersOfThreeConsumers = 160;
// With FP8 block scales, this many rows of weights share one, and a stage has so many of them.
constexpr int kScaleBlock = 128;
constexpr int kStagedBlocks = 32;
constexpr int kMostStages = 16;
// With TMA, one of the producer's warps loads the weights and the next the tokens.
constexpr int kTmaWarps = 2;
// Results pass through shared memory in boxes of this many rows.
constexpr int kStoreRows = 16;
// A consumer that stores a swapped tile in whole lines has two boxes.
constexpr int kLineStagingBytes = 2 * kStoreRows * 128;
// Shared memory holds the barriers, any room for the epilogue and for split-K partials, and then
// the stages.
constexpr int kBarrierBytes = 1024;
// The scheduler divides in floating point, which is exact for this many units in a matrix.
constexpr int kMostUnits = 1 << 21;

// A binary has only the tensor maps that it uses.
#ifdef GEMMTUNE_HOST
constexpr int kResultMaps = 3;
constexpr int kWeightMaps = 3;
#else
constexpr int kResultMaps = RESULTS;
constexpr int kWeightMaps = GATED ? 2 : RESULTS;
#endif

// How a launch cuts up its work.
struct Tiling {
  arg::Narrow<u8> stages;
  arg::Narrow<u8> split_k;    // These CTAs of a cluster share a tile's K.
  arg::Narrow<u8> cluster_m;  // These share a tile of weights. Their number is a power of two.
  arg::Narrow<u8> cluster_n;  // These share a tile of tokens.
  arg::Narrow<u16> block_m;
  arg::Narrow<u16> block_n;
  arg::Narrow<i32> first_stage;    // The stages start at this offset in shared memory.
  arg::Narrow<i32> units_n;        // The tiles of a cluster are one unit of work.
  arg::Narrow<i32> steps;          // Each CTA that shares a tile's K takes this many steps,
  arg::Narrow<u16> longer_splits;  // but for this many, which take one more.
  bool evict_first;                // The weights are the first to leave L2.
  bool preload;                    // The weights are constant, and are loaded before the PDL wait.
  arg::Narrow<i32> prefetch;       // Otherwise this many steps of them go to L2 meanwhile.
  arg::Narrow<i32> band;           // Clusters walk down this many units before they move along N.
};

// Nothing hides the start of a kernel, so the host works out what it can. Each 64 bytes that a warp
// reads are a miss in the constant cache, so the 64 after the maps hold all that a plain GEMM's
// first load needs.
struct Params {
#if defined(GEMMTUNE_HOST) || TMA
  arg::TensorMap a_map;
  arg::TensorMap b_maps[kWeightMaps];
#endif
#if defined(GEMMTUNE_HOST) || TMA_STORE
  arg::TensorMap out_maps[kResultMaps];
#endif
#if defined(GEMMTUNE_HOST) || CUTS_LAST_BOX
  arg::TensorMap last_a_map;  // Its box ends with the last token.
#endif
  arg::Constants<Tiling> tiling;
  arg::Int m;
  arg::Int units_m;
  arg::Int units;     // This is the total, unless the GEMM is grouped.
  arg::Int clusters;  // It repeats gridDim.x, which would be a further miss.

  arg::Int slices;  // These clusters share a tile's K. Each has its own matrix of the result.
  arg::Int split_k_reciprocal;  // It is 2¹⁶ / split_k, rounded up.
  arg::Int out_alignment;
  arg::Operand a;
  arg::Operand a_scale;
  arg::Operand b_scale;
  arg::Ptr<const i64> row_counts;
  arg::Int k_bytes;  // A token has this many bytes.
  arg::Int groups;   // A batched GEMM has its batch size here.
  arg::Int zero_unused_rows;
  GemmParts matrices;  // Its tiles are units of work.
};

}  // namespace gemmtune::hopper
