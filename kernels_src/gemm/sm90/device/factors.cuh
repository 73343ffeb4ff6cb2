// The scales and the bias of a tile's accumulators.
#pragma once

#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/gemm/sm90/device/multiply.cuh"

// What belongs to one token, or to one weight row.
struct Factor {
  float scale;
  u32 bias;  // It stays as loaded: converting it would wait for the load.

  // `index` counts the tile's weight rows or its tokens. One past the end takes the last's factor.
  template <bool kWeight>
  static DEVICE_FUNCTION Factor Load(const Params& params, const Tile& tile, int index) {
    const int batch = kWeight ? tile.group : tile.batch();
    index = kWeight ? min(tile.n + index, static_cast<int>(params.n) - 1)
                    : min(tile.m + index, tile.m_end - 1);
    Factor factor{1, 0};
#if MIXED_INPUT
    factor.scale = kWeight
                       ? PrepackedMatrix{params.b.Row(batch, 0), params.sections}.RowFactor(index)
                       : LaneRow::Correction();
#else
    const Operand& scales = kWeight ? params.b_scale : params.a_scale;
    if (kScaled) factor.scale = LoadNumber<kF32>(scales.Row(batch, 0), index);
#endif
    if (kBias && kWeight)
      factor.bias = BitsOf(static_cast<const Storage<kOutType>*>(params.bias)[index]);
    return factor;
  }

  static DEVICE_FUNCTION u32 BitsOf(u16 bits) { return bits; }
  static DEVICE_FUNCTION u32 BitsOf(float value) { return BitsOfFloat(value); }

  DEVICE_FUNCTION float Bias() const {
    float value = FloatOfBits(kOutType == kF32 ? bias : bias << 16);
    if constexpr (kOutType == kF16) {
      asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bias)));
    }
    return value;
  }
};

DEVICE_FUNCTION float ResultOf(float sum, const Factor& token, const Factor& weight) {
  return ResultOf<kBias>(Scaled<kScaled>(sum, token.scale, weight.scale), weight.Bias());
}

// The factors of a warp's own accumulators. They are loaded before the main loop, which hides the
// wait.
class Factors {
 public:
  DEVICE_FUNCTION Factors(const Params& params, const Tile& tile) {
    const int row = RowOfWarp(Warp()) + Lane() / 4;
#pragma unroll
    for (int i = 0; i < kSlabs * 2; ++i) {
      rows_[i / 2][i % 2] =
          Factor::Load<kSwapped>(params, tile, row + i / 2 * kMmaRows + i % 2 * 8);
    }
#pragma unroll
    for (int i = 0; i < kRuns * 2; ++i) {
      columns_[i / 2][i % 2] =
          Factor::Load<!kSwapped>(params, tile, i / 2 * 64 + Lane() * 2 + i % 2);
    }
  }

  // Turns the accumulators of one fragment, in every slab, into results. The warp calls it
  // together.
  DEVICE_FUNCTION void Apply(Accumulators& sums, int fragment) const {
    const int lane = fragment % 8 * 4 + Lane() % 4;
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      Factor column = columns_[fragment / 8][odd];
      if (kScaled && !MIXED_INPUT) column.scale = __shfl_sync(kAllLanes, column.scale, lane);
      if (kBias && !kSwapped) column.bias = __shfl_sync(kAllLanes, column.bias, lane);
#pragma unroll
      for (int i = 0; i < kSlabs * 2; ++i) {
        const Factor& row = rows_[i / 2][i % 2];
        float& sum = sums[i / 2][fragment][i % 2 * 2 + odd];
        sum = kSwapped ? ResultOf(sum, column, row) : ResultOf(sum, row, column);
      }
    }
  }

 private:
  static constexpr int kRuns = (kMmaColumns + 63) / 64;  // A lane keeps two of each 64 columns.

  Factor rows_[kSlabs][2];
  Factor columns_[kRuns][2];
};
