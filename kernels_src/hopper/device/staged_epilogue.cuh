// Stores a tile whose sums have a row for each token. Each warp passes its 16 rows through shared
// memory of its own, a box of STORE_COLUMNS at a time, so no warp waits for another.
#pragma once

#include "kernels_src/hopper/device/factors.cuh"
#include "kernels_src/hopper/device/output.cuh"

class StagedEpilogue {
 public:
  DEVICE_FUNCTION StagedEpilogue(const Params& params, const Seat& /*seat*/)
      : params_(params), staging_(SharedBase() + kBarrierBytes + Warp() * kWarpStagingBytes) {}

  DEVICE_FUNCTION void Store(Sums& sums, const Factors& factors, const Tile& tile) {
    const int row = tile.m + RowOfWarp(Warp());
#pragma unroll
    for (int first = 0; first < kFragments; first += kBoxFragments) {
#pragma unroll
      for (int i = 0; i < kBoxFragments; ++i) factors.Apply(sums, first + i);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const u32 box = NextBox();
        FillBox(box, sums[slab], first);
        SendBox(box, {tile.n + first * 8, row + slab * kMmaRows, tile.batch()}, tile.m_end);
      }
    }
  }

  // Shared memory must outlast the stores that read it.
  DEVICE_FUNCTION void Finish() const {
    if (TMA_STORE && Elected()) AwaitStoreReads<0>();
  }

 private:
  static constexpr int kBoxRows = 16;
  static constexpr int kBoxFragments = STORE_COLUMNS / 8;
  static constexpr int kRowBytes = STORE_COLUMNS * kOutBytes;
  static constexpr int kBoxBytes = kBoxRows * kRowBytes;
  static constexpr int kBoxes = kWarpStagingBytes / kBoxBytes;
  static_assert(kFragments % kBoxFragments == 0 && kBoxFragments % 2 == 0);

  DEVICE_FUNCTION u32 NextBox() {
    if (TMA_STORE && Elected()) AwaitStoreReads<kBoxes - 1>();
    __syncwarp();
    return staging_ + boxes_sent_++ % kBoxes * kBoxBytes;
  }

  static DEVICE_FUNCTION void FillBox(u32 box, const Slab& sums, int first) {
#pragma unroll
    for (int i = 0; i < kBoxFragments; i += 2) {
      const float(&left)[4] = sums[first + i];
      const float(&right)[4] = sums[first + i + 1];
      const u32 offset = Lane() % kBoxRows * kRowBytes + (i + Lane() / kBoxRows) * 16;
      StoreMatrices(box + Swizzled<kRowBytes>(offset),
                    {Rounded(left[0], left[1]), Rounded(left[2], left[3]),
                     Rounded(right[0], right[1]), Rounded(right[2], right[3])});
    }
    if (TMA_STORE) FenceSharedWrites();
    __syncwarp();
  }

  DEVICE_FUNCTION void SendBox(u32 box, Coordinates at, int m_end) const {
    // TMA clips a box at the tensor's edges, but knows nothing of a group's.
    const bool by_tma = TMA_STORE && (kGrouping == Grouping::kNone || at.row + kBoxRows <= m_end);
    if (!by_tma) CopyBox(box, at, m_end);
#if TMA_STORE
    if (Elected()) {
      if (by_tma) StoreBox(params_.out_map, at, box);
      CommitStores();
    }
#endif
  }

  DEVICE_FUNCTION void CopyBox(u32 box, Coordinates at, int m_end) const {
    const int bytes = min(m_end - at.row, kBoxRows) * kRowBytes;
#pragma unroll 1
    for (int offset = Lane() * 16; offset < bytes; offset += kWarpThreads * 16) {
      u32 words[4];
      LoadShared(box + Swizzled<kRowBytes>(offset), words);
      StoreRun(params_, OutputRow(params_, at.batch, at.row + offset / kRowBytes),
               at.column + offset % kRowBytes / kOutBytes, words);
    }
  }

  const Params& params_;
  u32 staging_;
  u32 boxes_sent_ = 0;
};
