// Turns fp32 accumulators into the result.
#pragma once

#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/gemm/cpu/schedule.cuh"

DEVICE_FUNCTION u8* ResultRow(const Params& p, const Tile& tile, i64 row) {
  return p.out.Row(tile.batch, tile.row + row) + tile.column * kBytesOf<kOutType>;
}

// Scales one of the tile's rows, adds the bias, rounds and stores. `sums` is padded to whole
// vectors.
template <bool kMasked>
__attribute__((noinline)) void FinishRow(const Params& p, const Tile& tile, i64 row,
                                         const float* sums) {
  constexpr bool kScaled = kInType == kE4m3;
  u8* const target = ResultRow(p, tile, row);
  for (i64 i = 0; i < tile.columns; i += kLanes) {
    const i64 count = tile.columns - i;
    const i64 column = tile.column + i;
    Floats values = Load<kF32>(sums + i);
    if (kScaled) {
      values = Scaled<true>(
          values, LoadNumber<kF32>(p.a_scale.Row(tile.batch, 0), tile.row + row),
          LoadUpTo<kF32, kMasked>(p.b_scale.Row(tile.b_batch, 0) + column * kBytesOf<kF32>, count));
    }
    if (p.bias != nullptr) {
      const u8* const bias = p.bias + column * kBytesOf<kOutType>;
      values = ResultOf(values, LoadUpTo<kOutType, kMasked>(bias, count));
    } else {
      values = ResultOf<false>(values);
    }
    StoreUpTo<kOutType, kMasked>(target + i * kBytesOf<kOutType>, values, count);
  }
}

inline void ZeroUnusedRows(const Params& p, const Tile& tile) {
  if (!p.zero_unused_rows) return;
  for (i64 row = tile.rows; row < tile.rows + tile.unused_rows; ++row) {
    __builtin_memset(ResultRow(p, tile, row), 0, tile.columns * kBytesOf<kOutType>);
  }
}
