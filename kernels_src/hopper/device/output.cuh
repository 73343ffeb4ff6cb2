// Ordinary stores to the result, at any alignment and any edge.
#pragma once

#include "kernels_src/hopper/device/schedule.cuh"

DEVICE_FUNCTION u8* OutputRow(const Params& params, int matrix, int row) {
  return params.out.data + matrix * params.out.batch_stride + row * params.out.pitch;
}

__device__ __noinline__ void StoreElements(u16* target, int count, u64 first_four, u64 next_four) {
#pragma unroll 1
  for (int i = 0; i < count; ++i) target[i] = (i < 4 ? first_four : next_four) >> i % 4 * 16;
}

// Stores the 16-bit elements in `words`, or those of them that come before column `end`. `column`
// is a multiple of their count.
template <int kWords>
DEVICE_FUNCTION void StoreRun(const Params& params, u8* row, int column, int end,
                              const u32 (&words)[kWords]) {
  static_assert(kWords == 2 || kWords == 4);
  u16* const target = reinterpret_cast<u16*>(row) + column;
  const int count = min(end - column, kWords * 2);
  if (count < kWords * 2 || params.out_alignment < kWords * 4) {
    StoreElements(target, count, u64{words[1]} << 32 | words[0],
                  u64{words[kWords - 1]} << 32 | words[kWords - 2]);
  } else if constexpr (kWords == 2) {
    *reinterpret_cast<uint2*>(target) = {words[0], words[1]};
  } else {
    *reinterpret_cast<uint4*>(target) = {words[0], words[1], words[2], words[3]};
  }
}

// Zeroes the rows past each padded group's count. Every consumer warp of the grid takes a share,
// while its first stages are on their way.
DEVICE_FUNCTION void ZeroUnusedRows(const Params& params) {
  constexpr int kWarps = kConsumerThreads / kWarpThreads;
  constexpr u32 kZeros[4] = {};
  const i64 rows = params.groups * params.m;
  for (i64 index = i64{Warp()} * gridDim.x + blockIdx.x; index < rows;
       index += i64{gridDim.x} * kWarps) {
    const int group = index / params.m;
    const int row = index % params.m;
    if (row < ClampedCount(params.row_counts[group], params.m)) continue;
    for (int column = Lane() * 8; column < params.n; column += kWarpThreads * 8) {
      StoreRun(params, OutputRow(params, group, row), column, params.n, kZeros);
    }
  }
}
