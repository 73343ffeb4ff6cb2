// Stores to the result, or to its split-K partials.
#pragma once

#include "kernels_src/device/group_window.cuh"
#include "kernels_src/gemm/sm80/device/settings.cuh"

template <int kTarget>
DEVICE_FUNCTION void StoreElement(u8* row, int column, float value) {
  if constexpr (kTarget == kF32) {
    reinterpret_cast<float*>(row)[column] = value;
  } else {
    reinterpret_cast<u16*>(row)[column] = RoundedPair<kTarget>(value, 0);
  }
}

// This needs kVectorStores.
template <int kTarget>
DEVICE_FUNCTION void StoreRun(u8* row, u32 column, const float (&run)[kRun]) {
  if constexpr (kTarget == kF32) {
    reinterpret_cast<float4*>(row)[column / kRun] = {run[0], run[1], run[2], run[3]};
  } else {
    reinterpret_cast<uint2*>(row)[column / kRun] = {RoundedPair<kTarget>(run[0], run[1]),
                                                    RoundedPair<kTarget>(run[2], run[3])};
  }
}

// Zeroes the rows past each padded group's count. Every warp of the grid takes a share.
DEVICE_FUNCTION void ZeroUnusedRows(const Params& params) {
  constexpr int kWidth = kVectorStores ? kRun : 1;
  for (i64 index = i64{Warp()} * gridDim.x + blockIdx.x; index < params.groups * params.m;
       index += i64{gridDim.x} * kWarps) {
    const int group = index / params.m;
    const u32 token = index % params.m;
    if (token < ClampedCount(params.row_counts[group], params.m)) continue;
    u8* const row = params.out.Row(group, token);
#pragma unroll 1
    for (u32 column = Lane() * kWidth; column < params.n; column += kWarpThreads * kWidth) {
      if constexpr (kVectorStores) {
        StoreRun<kOutType>(row, column, {});
      } else {
        StoreElement<kOutType>(row, column, 0);
      }
    }
  }
}
