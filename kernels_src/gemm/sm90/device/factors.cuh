// The scales and the bias of a tile's accumulators.
#pragma once

#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/gemm/sm90/device/multiply.cuh"

// Converts the bits of a number of the result's type. Those of 16 bits are in the low half.
DEVICE_FUNCTION float Widened(u32 bits) {
  float value = FloatOfBits(kOutType == kF32 ? bits : bits << 16);
  if constexpr (kOutType == kF16) {
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bits)));
  }
  return value;
}

// What belongs to one token, or to one weight row.
struct Factor {
  float scale;
  u32 bias;  // It stays as loaded: converting it would wait for the load.

  // `index` counts the tile's weight rows or its tokens. The last stands in for those past it.
  template <bool kWeight>
  static DEVICE_FUNCTION Factor Load(const Params& params, const Tile& tile, int index) {
    Factor factor{1, 0};
    if constexpr (kWeight) {
      const auto [part, row] = WeightRow::Of(params, tile, index);
#if PREPACKED_FACTORS
      factor.scale = PrepackedMatrix{part.b.Row(tile.group, 0), part.sections}.RowFactor(row);
#else
      if (kScaled) factor.scale = LoadNumber<kF32>(params.b_scale.Row(tile.group, 0), row);
#endif
      if (kBias) factor.bias = BitsOf(reinterpret_cast<const Storage<kOutType>*>(part.bias)[row]);
    } else if constexpr (kScaled) {
#if MIXED_INPUT
      factor.scale = LaneRow::Correction();
#else
      factor.scale = LoadNumber<kF32>(params.a_scale.Row(tile.batch(), 0),
                                      min(tile.m + index, tile.m_end - 1));
#endif
    }
    return factor;
  }

  static DEVICE_FUNCTION u32 BitsOf(u16 bits) { return bits; }
  static DEVICE_FUNCTION u32 BitsOf(float value) { return BitsOfFloat(value); }
};

// Scales an accumulator and adds its bias. Activate or Gate completes it.
DEVICE_FUNCTION float WithFactors(float sum, const Factor& token, const Factor& weight) {
  static_assert(!GATED || !kBias);
  sum = Scaled<kScaled>(sum, token.scale, weight.scale);
  return kBias ? sum + Widened(weight.bias) : sum;
}

DEVICE_FUNCTION void Activate(Fragment& sums) {
#pragma unroll
  for (float& sum : sums) sum = ResultOf</*kBias=*/false>(sum);
}

// Leaves the results in `gate`.
DEVICE_FUNCTION void Gate(Fragment& gate, const Fragment& up) {
#pragma unroll
  for (int i = 0; i < 4; ++i) gate[i] = Gated<ACTIVATION>(gate[i], up[i]);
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
          Factor::Load<kSwapped>(params, tile, row + i / 2 * kSlabDistance + i % 2 * 8);
    }
#pragma unroll
    for (int i = 0; i < kRuns * 2; ++i) {
      columns_[i / 2][i % 2] =
          Factor::Load<!kSwapped>(params, tile, i / 2 * 64 + Lane() * 2 + i % 2);
    }
  }

  // Applies them to one fragment of every slab. The warp calls it together.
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
        sum = kSwapped ? WithFactors(sum, column, row) : WithFactors(sum, row, column);
      }
    }
  }

 private:
  static constexpr int kRuns = (kMmaColumns + 63) / 64;  // A lane keeps two of each 64 columns.

  Factor rows_[kSlabs][2];
  Factor columns_[kRuns][2];
};
