// Zeroes the rows past each padded group's count.
#pragma once

#include "kernels_src/gemm/sm90/device/schedule.cuh"

// Every consumer warp of the grid takes a share, while its first stages are on their way.
DEVICE_FUNCTION void ZeroUnusedRows(const Params& params) {
  constexpr int kWarps = kConsumerThreads / kWarpThreads;
  const GemmPart& part = params.matrices.parts[0];
  const i64 rows = params.groups * params.m;
  const i64 blocks = i64{gridDim.x} * gridDim.y * gridDim.z;
  const i64 block = (i64{blockIdx.x} * gridDim.y + blockIdx.y) * gridDim.z + blockIdx.z;
  for (i64 index = Warp() * blocks + block; index < rows; index += blocks * kWarps) {
    const int group = index / params.m;
    const int row = index % params.m;
    if (row < ClampedCount(params.row_counts[group], params.m)) continue;
    u8* const start = part.out.Row(group, row);
    const i64 bytes = part.n * kOutBytes;
    const i64 in_vectors = params.out_alignment == 16 ? bytes & -16 : 0;
    for (i64 byte = Lane() * 16; byte < in_vectors; byte += kWarpThreads * 16) {
      *reinterpret_cast<uint4*>(start + byte) = {};
    }
#pragma unroll 1
    for (i64 byte = in_vectors + Lane() * kOutBytes; byte < bytes;
         byte += kWarpThreads * kOutBytes) {
      StoreGlobalElement<kOutBytes>(start + byte, 0);
    }
  }
}
