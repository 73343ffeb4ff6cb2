// What an AMD kernel is compiled for. variant.cc defines the macros.
//
// A is the tokens, M×K, and B the weights, N×K. A tile is BLOCK_M tokens by BLOCK_N weight rows.
#pragma once

#include "kernels_src/gemm/amd/device/instructions.cuh"
#include "kernels_src/gemm/amd/device/layout.cuh"
#include "kernels_src/gemm/amd/params.cuh"

constexpr bool IsMx(int type) { return type == kMxfp4 || type == kMxfp6E2m3 || type == kMxfp6E3m2; }

constexpr bool kBias = BIAS;
constexpr bool kPersistent = PERSISTENT;
constexpr bool kScaled = SCALED;
// What LDS holds and the matrix unit reads: MX operands may be dequantized to bf16 on their way in.
constexpr int kMmaType = MMA_TYPE;

enum class Grouping { kNone, kMasked, kContiguous };
constexpr auto kGrouping = static_cast<Grouping>(GROUPING);

// The waves share a tile out as a grid, and each holds its part as 16×16 fragments.
constexpr int kWaves = WAVES_M * WAVES_N;
constexpr int kThreads = kWaves * kWaveLanes;
constexpr int kFragmentsM = BLOCK_M / WAVES_M / kMmaRows;
constexpr int kFragmentsN = BLOCK_N / WAVES_N / kMmaRows;
static_assert(kFragmentsM * kMmaRows * WAVES_M == BLOCK_M);
static_assert(kFragmentsN * kMmaRows * WAVES_N == BLOCK_N);

// A step along K is fetched at once. It passes through LDS in slices, if it would not fit whole.
constexpr int kSliceK = SLICE_K;
constexpr int kSlices = BLOCK_K / kSliceK;
static_assert(kSlices * kSliceK == BLOCK_K);

// The steps that are on their way to registers while one is multiplied.
constexpr int kStepsAhead = STAGES - 1;
constexpr int kBuffers = LDS_BUFFERS;

using gemmtune::amd::Params;

DEVICE_FUNCTION u32 CeilDiv(u32 value, u32 divisor) { return (value + divisor - 1) / divisor; }

// The first token and the first weight row of this wave's part of a tile.
DEVICE_FUNCTION u32 WaveM() { return Wave() / WAVES_N * (kFragmentsM * kMmaRows); }
DEVICE_FUNCTION u32 WaveN() { return Wave() % WAVES_N * (kFragmentsN * kMmaRows); }
