// What the kernel is compiled for. variant.cc defines the macros.
//
// A is the tokens and B the weights. A line is one token or one weight row, whichever way it lies
// in memory. mma.sync multiplies 16 rows by 8 columns. The weights are always its rows, so that 8
// tokens waste nothing.
#pragma once

#include "kernels_src/device/ptx.cuh"
#include "kernels_src/gemm/sm80/params.cuh"

using namespace gemmtune::ampere;

constexpr int kType = TYPE;
constexpr int kElementBytes = sizeof(Storage<kType>);
constexpr bool kScaled = SCALED;
constexpr bool kPrecise = PRECISE;
constexpr int kOutType = OUT_TYPE;
// Whether the result's rows are whole, aligned runs of four elements.
constexpr bool kVectorStores = VECTOR_STORES;

enum class Grouping { kNone, kMasked, kContiguous };
constexpr auto kGrouping = static_cast<Grouping>(GROUPING);

// A tile is kBlockM tokens by kBlockN weight rows, and a stage holds one step of kBlockK along K.
constexpr int kBlockM = BLOCK_M;
constexpr int kBlockN = BLOCK_N;
constexpr int kBlockK = BLOCK_K;

// The warps share out a tile along all three.
constexpr int kWarpsM = WARPS_M;
constexpr int kWarpsN = WARPS_N;
constexpr int kWarpsK = WARPS_K;
constexpr int kWarps = kWarpsM * kWarpsN * kWarpsK;
constexpr int kThreads = kWarps * kWarpThreads;

constexpr int kMmaRows = 16;
constexpr int kMmaColumns = 8;
constexpr int kMmaDepth = 32 / kElementBytes;

// What one warp takes of a step, in elements and in instructions.
constexpr int kWarpM = kBlockM / kWarpsM;
constexpr int kWarpN = kBlockN / kWarpsN;
constexpr int kWarpK = kBlockK / kWarpsK;
constexpr int kTokenFragments = kWarpM / kMmaColumns;
constexpr int kWeightFragments = kWarpN / kMmaRows;
constexpr int kSlices = kWarpK / kMmaDepth;
static_assert(kTokenFragments >= 1 && kWeightFragments >= 1 && kSlices >= 1);

constexpr int kMostStages = MOST_STAGES;

using Accumulators = float[kWeightFragments][kTokenFragments][4];

// Says which share of a tile the calling warp has.
struct WarpCoord {
  int m;
  int n;
  int k;

  DEVICE_FUNCTION WarpCoord() {
    const u32 warp = Warp();
    n = warp % kWarpsN;
    m = warp / kWarpsN % kWarpsM;
    k = warp / (kWarpsN * kWarpsM);
  }
};
