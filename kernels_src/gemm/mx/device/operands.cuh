// What the MX kernels share: their operands, and how a warp's lanes lie over them. They are
// compiled with:
//
//   TYPE         the format of the weights
//   WEIGHT_ONLY  whether the tokens are bf16, and not of that format too
//   BLOCK_M      the tokens of a block
#pragma once

#include "kernels_src/device/ptx.cuh"
#include "kernels_src/gemm/mx/device/instructions.cuh"
#include "kernels_src/gemm/mx/params.cuh"

// It needs the instructions above.
#include "kernels_src/device/mx_unpack.cuh"

using namespace gemmtune::mx;
using gemmtune::arg::Matrix;

// A lane unpacks whole blocks.
constexpr int kBlockPairs = kMxBlock / 2;
using Pairs = u32[kBlockPairs];

using Format = Unpacker<TYPE>;
using WeightBlock = u32[Format::kBlockWords];
using TokenBlock = u32[WEIGHT_ONLY ? kBlockPairs : Format::kBlockWords];

constexpr int kTokenStrips = BLOCK_M / kStripRows;
static_assert(BLOCK_M % kStripRows == 0);

DEVICE_FUNCTION int RowOfLane() { return Lane() / kRowLanes; }
DEVICE_FUNCTION int PlaceInRow() { return Lane() % kRowLanes; }

struct Rows {
  int first;
  int count;
};

DEVICE_FUNCTION Rows TokensOfBlock(const Operands& operands) {
  const int first = blockIdx.y * BLOCK_M;
  return {first, min(static_cast<int>(operands.m) - first, BLOCK_M)};
}

// Prefetches into L2. Every CTA along N needs all the tokens, so each of the first brings in one.
DEVICE_FUNCTION void PrefetchTokens(const Operands& operands, Rows tokens) {
  if (blockIdx.x >= tokens.count || threadIdx.x != 0) return;
  const int token = tokens.first + blockIdx.x;
  PrefetchBytes(operands.a.Row(token), operands.k_blocks * sizeof(TokenBlock));
  if constexpr (!WEIGHT_ONLY) PrefetchBytes(operands.a_scale.Row(token), operands.k_blocks);
}

// Whether any lane of the warp has such a scale.
template <int kCount>
DEVICE_FUNCTION bool NeedTwoFactors(const u32 (&scales)[kCount]) {
  u32 largest = 0;
#pragma unroll
  for (const u32 scale : scales) largest = max(largest, scale);
  return __any_sync(kAllLanes, largest > Format::kLargestInOneFactor);
}

// Dequantizes to bf16 in the order of the weights' pairs. The whole warp must call it.
template <int kCount>
DEVICE_FUNCTION void DequantizeTokens(const TokenBlock (&blocks)[kCount],
                                      const u32 (&scales)[kCount], Pairs (&pairs)[kCount]) {
#if WEIGHT_ONLY
#pragma unroll
  for (int i = 0; i < kCount; ++i) Format::Reorder(blocks[i], pairs[i]);
#else
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    Format::Spread(blocks[i], pairs[i]);
    MultiplyPairs(pairs[i], Format::FirstFactor(scales[i]));
  }
  if (!NeedTwoFactors(scales)) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) MultiplyPairs(pairs[i], Format::SecondFactor(scales[i]));
#endif
}

DEVICE_FUNCTION void StoreResult(const Operands& operands, int token, int row, float total) {
  reinterpret_cast<u16*>(operands.out.Row(token))[row] =
      operands.out_type == kBf16 ? RoundedPair<kBf16>(total, 0) : RoundedPair<kF16>(total, 0);
}
