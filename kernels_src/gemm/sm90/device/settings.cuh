// What a Hopper kernel is compiled for. variant.cc defines the macros.
//
// A is the tokens, M×K, and B the weights, N×K. A tile is at most BLOCK_M tokens by BLOCK_N weight
// rows. wgmma multiplies 64 rows by up to 256 columns, and SWAPPED makes the weights its rows. A
// launch may use fewer of those weights than BLOCK_N, and any number of columns that MMA_WIDTHS
// lists.
#pragma once

#include "kernels_src/device/mx.cuh"
#include "kernels_src/gemm/sm90/device/instructions.cuh"
#include "kernels_src/gemm/sm90/params.cuh"
#if PREPACKED_FACTORS
#include "kernels_src/device/prepacked.cuh"
#endif
#if PACKED_TYPE
#include "kernels_src/gemm/sm90/device/packed_step.cuh"
#elif MIXED_INPUT
#include "kernels_src/device/mixed_input.cuh"
#endif

using namespace gemmtune::hopper;
using gemmtune::GemmPart;

constexpr bool kSwapped = SWAPPED;
[[maybe_unused]] constexpr bool kPrecise = PRECISE;
constexpr bool kBias = BIAS;
constexpr bool kPingPong = PING_PONG;
constexpr bool kScaled = SCALED;  // The epilogue applies a scale for each row of either operand.
constexpr int kOutType = OUT_TYPE;
constexpr int kOutBytes = sizeof(Storage<kOutType>);
// Whether K is the operand's contiguous dimension.
constexpr bool kTokensAlongK = A_K_MAJOR;
constexpr bool kWeightsAlongK = B_K_MAJOR;

enum class Grouping { kNone, kMasked, kContiguous };
constexpr auto kGrouping = static_cast<Grouping>(GROUPING);

// Consumer warpgroups come first in a CTA, and the producer last.
constexpr int kConsumers = CONSUMERS;
constexpr int kConsumerThreads = kConsumers * kWarpgroupThreads;
constexpr int kProducerThreads = PRODUCER_THREADS;
constexpr int kThreads = kConsumerThreads + kProducerThreads;
// These number the CTA's barriers, beside barrier 0, at which all its threads meet.
constexpr int kPartialsStoredBarrier = 1;
constexpr int kTurnBarrier = 2;  // This and the next are the first of one for each consumer.
constexpr int kBoxFilledBarrier = kTurnBarrier + kConsumers;
// With MOVES_REGISTERS, each thread has this many.
constexpr int kProducerRegisters = kConsumers == 3 ? 32 : TMA ? 40 : 56;
constexpr int kConsumerRegisters = kConsumers == 3 ? kRegistersOfThreeConsumers
                                   : TMA           ? kRegistersOfTwoConsumers
                                                   : 224;

// Consumers share each tile's rows, or in ping-pong take whole tiles in turn.
constexpr int kConsumersOfTile = kPingPong ? 1 : kConsumers;

#if SWAPPED
#define MMA_COLUMNS BLOCK_M
#else
#define MMA_COLUMNS BLOCK_N
#endif
constexpr int kMmaColumns = MMA_COLUMNS;
#ifdef MMA_WIDTHS
constexpr bool kSeveralWidths = true;
#else
constexpr bool kSeveralWidths = false;
#endif
constexpr int kTileRows = kSwapped ? BLOCK_N : BLOCK_M;
// A consumer has this many slabs of kMmaRows rows.
constexpr int kSlabs = kTileRows / kMmaRows / kConsumersOfTile;
static_assert(kSlabs * kMmaRows * kConsumersOfTile == kTileRows && kMmaColumns % 8 == 0);

// A gated tile has kHalfRows rows of the gate, and then the same rows of up. Each thread needs both
// values of a pair, so with swap-AB a consumer has one slab in each half.
constexpr int kHalves = GATED ? 2 : 1;
constexpr int kHalfRows = BLOCK_N / kHalves;
constexpr bool kSlabsAreHalves = GATED && kSwapped;
constexpr int kResultSlabs = kSlabsAreHalves ? 1 : kSlabs;
// A consumer's slabs start this many rows apart.
constexpr int kSlabDistance = kSlabsAreHalves ? kHalfRows : kMmaRows;
static_assert(!kSlabsAreHalves || (kSlabs == 2 && !SPLITS));

#if PACKED_TYPE
// The weights are of this MX type, and the tokens that match a row of them take several boxes.
constexpr int kStepBoxes = kPackedStepBoxes;
static_assert(kStepBoxes == kLaneGroups);
constexpr int kWeightStepBytes = kPackedStepElements * Mx<PACKED_TYPE>::kBits / 8;
#elif MIXED_INPUT
constexpr int kStepBoxes = kMixedStepBoxes;
constexpr int kWeightStepBytes = kStepCodeBytes;
#else
constexpr int kStepBoxes = 1;
constexpr int kWeightStepBytes = kStepBytes;
#endif
constexpr int kTokenStepBytes = kStepBoxes * kStepBytes;
// A stage ends with this much room for block scales. See staged_scales.cuh.
constexpr int kStageScaleBytes = STAGE_SCALE_BYTES;
// Consumers load scales or quantized weights from a stage. Otherwise only wgmma reads it.
constexpr bool kLanesReadStages = BLOCK_SCALED || MIXED_INPUT || PACKED_TYPE;

// Each consumer warp has this much shared memory for the staged epilogue.
constexpr int kWarpStagingBytes = WARP_STAGING_BYTES;

DEVICE_FUNCTION int TileHeight(const Params& params) {
  return kSwapped && kSeveralWidths ? params.tiling.block_m : BLOCK_M;
}

DEVICE_FUNCTION int TileWidth(const Params& params) {
  return kSwapped || kSeveralWidths ? params.tiling.block_n : BLOCK_N;
}

// The result's columns in a tile.
DEVICE_FUNCTION int ResultWidth(const Params& params) {
  return GATED ? kHalfRows : TileWidth(params);
}

// The columns that the tensor cores multiply in this launch.
DEVICE_FUNCTION int MmaColumns(const Params& params) {
  return kSwapped ? TileHeight(params) : TileWidth(params);
}
