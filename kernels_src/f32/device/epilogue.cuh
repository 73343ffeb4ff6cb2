// The sums go through shared memory, where the slices' are added in a fixed order, and leave it in
// whole rows.
#pragma once

#include "kernels_src/f32/device/schedule.cuh"

namespace f32 {

constexpr int kSumsPitch = B::kRows + kPadding;
constexpr int kSliceFloats = A::kRows * kSumsPitch;

DEVICE_FUNCTION float* SharedSums() { return reinterpret_cast<float*>(Shared(0)); }

// One at a time: a wider store would tie the sums to registers whose banks clash in the main loop.
DEVICE_FUNCTION void ShareSums(const Place& place, const Sums& sums) {
  volatile float* const mine = SharedSums() + place.slice * kSliceFloats +
                               A::FirstRow(place.m) * kSumsPitch + B::FirstRow(place.n);
#pragma unroll
  for (int i = 0; i < A::kOwnRows; ++i) {
#pragma unroll
    for (int j = 0; j < B::kOwnRows; ++j) {
      mine[A::RowsToOwn(i) * kSumsPitch + B::RowsToOwn(j)] = sums[i][j];
    }
  }
}

DEVICE_FUNCTION Floats<4> SumOfSlices(int row, int column) {
  const float* const first = SharedSums() + row * kSumsPitch + column;
  Floats<4> total = Floats<4>::At(first);
#pragma unroll
  for (int slice = 1; slice < kSlices; ++slice) {
    const Floats<4> more = Floats<4>::At(first + slice * kSliceFloats);
#pragma unroll
    for (int e = 0; e < 4; ++e) total.values[e] += more.values[e];
  }
  return total;
}

// A thread keeps to four columns.
DEVICE_FUNCTION void StoreRows(const Params& params, const Tile& tile) {
  constexpr u32 kAcross = B::kRows / 4;
  constexpr u32 kDown = kThreads / kAcross;
  static_assert(kDown > 0);
  const int column = Thread() % kAcross * 4;
  const int valid = Least<i64>(params.n - tile.n - column, 4);
  if (valid <= 0 || Thread() >= kDown * kAcross) return;

  Floats<4> bias{};
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    if (params.bias != nullptr && e < valid) bias.values[e] = params.bias[tile.n + column + e];
  }

  const Matrices& out = params.out;
  const int rows = Least<i64>(params.m - tile.m, A::kRows);
  int row = Thread() / kAcross;
  u8* target = out.data + tile.result * out.batch_stride + (tile.m + row) * out.pitch +
               (tile.n + column) * 4;
#pragma unroll 4
  for (; row < rows; row += kDown, target += kDown * out.pitch) {
    Floats<4> total = SumOfSlices(row, column);
#pragma unroll
    for (int e = 0; e < 4; ++e) total.values[e] += bias.values[e];
    if (valid == 4 && params.out_aligned != 0) {
      Floats<4>::At(target) = total;
    } else {
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        if (e < valid) reinterpret_cast<float*>(target)[e] = total.values[e];
      }
    }
  }
}

DEVICE_FUNCTION void StoreTile(const Params& params, const Tile& tile, const Place& place,
                               const Sums& sums) {
  SyncBlock();  // The main loop reads ahead to the end.
  ShareSums(place, sums);
  SyncBlock();
  StoreRows(params, tile);
}

}  // namespace f32
