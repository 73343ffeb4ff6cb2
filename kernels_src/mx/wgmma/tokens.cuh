// A block expands its own tokens into shared memory, a phase of steps at a time.
//
// A step is four boxes, each with 128 swizzled bytes of every token. A row of a box has eight pairs
// of each of four lanes, in the order in which those lanes hand wgmma the weights' pairs.
#pragma once

#include "kernels_src/mx/wgmma/settings.cuh"

constexpr int kBoxRowBytes = 128;
constexpr int kBoxPairs = kBoxRowBytes / (kRowLanes * 4);
constexpr int kPairBytes = kBoxRowBytes / kBoxPairs;  // Of one token, for all four lanes.

// From the start of a step, before the swizzle.
DEVICE_FUNCTION u32 OffsetOfPair(int block, int pair) {
  const int box = (block * kBlockPairs + pair) / kBoxPairs;
  return box * BLOCK_M * kBoxRowBytes + pair % kBoxPairs * kPairBytes;
}

// A warp's part of a phase, on its way through registers. A unit is one step of one strip.
class TokenUnits {
 public:
  static constexpr int kUnits = 2;

  // Past the end of K or of the tokens there are zeros.
  DEVICE_FUNCTION TokenUnits(const Operands& operands, const Share& share, int first_step,
                             int steps)
      : share_(share), units_(steps * kTokenStrips) {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const u32 unit = Unit(i);
      const int token = unit % kTokenStrips * kStripRows + RowOfLane();
      const int first =
          (first_step + unit / kTokenStrips) * kStepBlocks + PlaceInRow() * kLaneBlocks;
      const int end = unit < units_ && token < share.tokens.count ? operands.k_blocks : 0;
      const int row = share.tokens.first + token;
#pragma unroll
      for (int j = 0; j < kLaneBlocks; ++j) {
        if (first + j >= end) continue;
        LoadWords(operands.a.Row(row) + i64{first + j} * sizeof(TokenBlock), blocks_[i][j]);
        if constexpr (!WEIGHT_ONLY) scales_[i][j] = LoadByte(operands.a_scale.Row(row) + first + j);
      }
    }
  }

  DEVICE_FUNCTION void Store(u32 phase) const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const u32 unit = Unit(i);
      if (unit >= units_) break;
      Pairs pairs[kLaneBlocks];
      ExpandTokens(blocks_[i], scales_[i], pairs);
      const u32 step = phase + unit / kTokenStrips * kTokenStepBytes;
      const int token = unit % kTokenStrips * kStripRows + Lane() % kStripRows;
#pragma unroll
      for (int j = 0; j < kLaneBlocks * kBlockPairs; j += 4) {
        const u32 offset = token * kBoxRowBytes + OffsetOfPair(j / kBlockPairs, j % kBlockPairs) +
                           Lane() / kStripRows * kPairBytes;
        const u32* const four = pairs[j / kBlockPairs] + j % kBlockPairs;
        StoreMatrices(step + Swizzled<kBoxRowBytes>(offset), {four[0], four[1], four[2], four[3]});
      }
    }
    FenceSharedWrites();
  }

 private:
  DEVICE_FUNCTION u32 Unit(int i) const { return i * share_.warps + share_.warp; }

  const Share& share_;
  u32 units_;
  TokenBlock blocks_[kUnits][kLaneBlocks] = {};
  u32 scales_[kUnits][kLaneBlocks] = {};
};
