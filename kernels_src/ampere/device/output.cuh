// Stores to the result. Its type and alignment are arguments, so that they cost no binaries.
#pragma once

#include "kernels_src/ampere/device/settings.cuh"
#include "kernels_src/common/group_window.cuh"

// The elements of a row that a thread stores together.
constexpr int kRun = 4;

DEVICE_FUNCTION u32 RoundedPair(int type, float first, float second) {
  return type == kBf16 ? RoundedPair<kBf16>(first, second) : RoundedPair<kF16>(first, second);
}

DEVICE_FUNCTION void StoreElement(int type, u8* row, int column, float value) {
  if (type == kF32) {
    reinterpret_cast<float*>(row)[column] = value;
  } else {
    reinterpret_cast<u16*>(row)[column] = RoundedPair(type, value, 0);
  }
}

// Only with Params::vector_stores.
DEVICE_FUNCTION void StoreRun(int type, u8* row, int column, const float (&run)[kRun]) {
  if (type == kF32) {
    reinterpret_cast<float4*>(row)[column / kRun] = {run[0], run[1], run[2], run[3]};
  } else {
    reinterpret_cast<uint2*>(row)[column / kRun] = {RoundedPair(type, run[0], run[1]),
                                                    RoundedPair(type, run[2], run[3])};
  }
}

// Zeroes the rows past each padded group's count. Every warp of the grid takes a share.
DEVICE_FUNCTION void ZeroUnusedRows(const Params& params) {
  constexpr float kZeros[kRun] = {};
  const int width = params.vector_stores ? kRun : 1;
  for (i64 index = i64{Warp()} * gridDim.x + blockIdx.x; index < params.groups * params.m;
       index += i64{gridDim.x} * kWarps) {
    const int group = index / params.m;
    const int token = index % params.m;
    if (token < ClampedCount(params.row_counts[group], params.m)) continue;
    u8* const row = params.out.Row(group, token);
#pragma unroll 1
    for (u32 column = Lane() * width; column < params.n; column += kWarpThreads * width) {
      if (params.vector_stores) {
        StoreRun(params.out_type, row, column, kZeros);
      } else {
        StoreElement(params.out_type, row, column, 0);
      }
    }
  }
}
