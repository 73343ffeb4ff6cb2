// Stores a tile whose accumulators have a row for each token. Each warp passes its 16 rows through
// shared memory of its own, a box of STORE_COLUMNS at a time, so no warp waits for another.
#pragma once

#include "kernels_src/gemm/sm90/device/output.cuh"
#include "kernels_src/gemm/sm90/device/residual.cuh"
#include "kernels_src/gemm/sm90/device/warp_partials.cuh"

class StagedEpilogue {
 public:
  DEVICE_FUNCTION StagedEpilogue(const Params& params, const ClusterCoord& coord)
      : params_(params),
        coord_(coord),
        staging_(SharedBase() + kBarrierBytes + Warp() * kWarpStagingBytes) {}

  DEVICE_FUNCTION void Store(Accumulators& sums, const Factors& factors, const Tile& tile) {
    if (SPLITS && coord_.parts > 1 && !GatherPartials(params_, coord_, sums)) return;
    const int row = tile.m + RowOfWarp(Warp());
#pragma unroll
    for (int first = 0; first < kResultFragments; first += kBoxFragments) {
      const int width = ResultWidth(params_) - first * 8;
      if (width <= 0) break;
#pragma unroll
      for (int i = 0; i < FragmentsFrom(first); ++i) Complete(sums, factors, tile, first + i);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const u32 box = NextBox();
        FillBox(box, sums[slab], first);
        SendBox(box, {tile.n + first * 8, row + slab * kMmaRows, tile.result}, tile.m_end, width);
      }
    }
  }

  // Shared memory must outlast the stores that read it.
  DEVICE_FUNCTION void Finish() const {
    if (TMA_STORE && Elected()) AwaitStoreReads<0>();
  }

 private:
  static constexpr int kBoxRows = kStoreRows;
  static constexpr int kBoxFragments = STORE_COLUMNS / 8;
  static constexpr int kRowBytes = STORE_COLUMNS * kOutBytes;
  static constexpr int kBoxBytes = kBoxRows * kRowBytes;
  static constexpr int kBoxes = kWarpStagingBytes / kBoxBytes;
  static constexpr int kResultFragments = GATED ? kFragments / 2 : kFragments;
  static_assert(kResultFragments % 2 == 0 && kBoxFragments % 2 == 0);

  // The accumulators may end within the last box.
  static constexpr int FragmentsFrom(int first) {
    return kResultFragments - first < kBoxFragments ? kResultFragments - first : kBoxFragments;
  }

  // Turns one fragment of each slab into results.
  DEVICE_FUNCTION void Complete(Accumulators& sums, const Factors& factors, const Tile& tile,
                                int fragment) const {
    static_assert(!GATED || (!kScaled && !kBias));
    if constexpr (!GATED) factors.Apply(sums, fragment);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      Fragment& results = sums[slab][fragment];
      if constexpr (GATED) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          results[i] = Gated<ACTIVATION>(results[i],
                                         sums[slab][(fragment + kResultFragments) % kFragments][i]);
      }
      if constexpr (RESIDUAL)
        AddResidual(params_, tile, RowOfWarp(Warp()) + slab * kMmaRows, fragment * 8, results);
    }
  }

  DEVICE_FUNCTION u32 NextBox() {
    if (TMA_STORE && Elected()) AwaitStoreReads<kBoxes - 1>();
    __syncwarp();
    return staging_ + boxes_sent_++ % kBoxes * kBoxBytes;
  }

  static DEVICE_FUNCTION void FillBox(u32 box, const Slab& sums, int first) {
    if constexpr (kOutType == kF32) {
#pragma unroll
      for (int i = 0; i < FragmentsFrom(first) * 2; ++i) {
        const float* const pair = sums[first + i / 2] + i % 2 * 2;
        const u32 offset = (Lane() / 4 + i % 2 * 8) * kRowBytes + i / 2 * 32 + Lane() % 4 * 8;
        StoreShared(box + Swizzled<kRowBytes>(offset), pair[0], pair[1]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < FragmentsFrom(first); i += 2) {
        u32 pairs[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const float* const pair = sums[first + i + j / 2] + j % 2 * 2;
          pairs[j] = RoundedPair<kOutType>(pair[0], pair[1]);
        }
        const u32 offset = Lane() % kBoxRows * kRowBytes + (i + Lane() / kBoxRows) * 16;
        StoreMatrices(box + Swizzled<kRowBytes>(offset), pairs);
      }
    }
    if (TMA_STORE) FenceSharedWrites();
    __syncwarp();
  }

  // The tile has `width` columns from the box's first on.
  DEVICE_FUNCTION void SendBox(u32 box, Coordinates at, int m_end, int width) const {
    // TMA clips a box at the tensor's edges, but knows nothing of a group's or a tile's.
    const bool by_tma = TMA_STORE && width >= STORE_COLUMNS &&
                        (kGrouping == Grouping::kNone || at.row + kBoxRows <= m_end);
    if (!by_tma) {
      const int rows = min(m_end - at.row, kBoxRows);
      const int columns = min(min(static_cast<int>(params_.n) - at.column, width), STORE_COLUMNS);
      u8* const target = params_.out.Row(at.batch, at.row) + i64{at.column} * kOutBytes;
      if (params_.out_alignment == 16 && columns * kOutBytes % 16 == 0) {
        CopyVectors(box, target, params_.out.pitch, rows, columns);
      } else {
        CopyElements(box, target, params_.out.pitch, rows, columns);
      }
    }
#if TMA_STORE
    if (Elected()) {
      if (by_tma) StoreBox(params_.out_map, at, box);
      CommitStores();
    }
#endif
  }

  static __device__ __noinline__ void CopyVectors(u32 box, u8* target, i64 pitch, int rows,
                                                  int columns) {
    constexpr int kRowLanes = kRowBytes / 16;
    constexpr int kRowsAtOnce = kWarpThreads / kRowLanes;
    const int row = Lane() / kRowLanes;
    const int byte = Lane() % kRowLanes * 16;
    u32 vectors[kBoxRows / kRowsAtOnce][4];
#pragma unroll
    for (int i = 0; i < kBoxRows; i += kRowsAtOnce) {
      LoadShared(box + Swizzled<kRowBytes>((row + i) * kRowBytes + byte), vectors[i / kRowsAtOnce]);
    }
    if (byte >= columns * kOutBytes) return;
#pragma unroll
    for (int i = 0; i < kBoxRows; i += kRowsAtOnce) {
      if (row + i < rows) StoreGlobal(target + (row + i) * pitch + byte, vectors[i / kRowsAtOnce]);
    }
  }

  // Neighbouring lanes take neighbouring elements, so a row of any alignment goes out in long runs.
  static __device__ __noinline__ void CopyElements(u32 box, u8* target, i64 pitch, int rows,
                                                   int columns) {
    constexpr int kRowLanes = STORE_COLUMNS < kWarpThreads ? STORE_COLUMNS : kWarpThreads;
    constexpr int kRowsAtOnce = kWarpThreads / kRowLanes;
    constexpr int kRuns = STORE_COLUMNS / kRowLanes;
    constexpr int kTogether = 8 / kRuns;  // Their waits for shared memory overlap.
    const int column = Lane() % kRowLanes;
    int row = Lane() / kRowLanes;
    target += row * pitch + column * kOutBytes;
#pragma unroll 1
    while (row < rows) {
      u32 elements[kTogether][kRuns];
#pragma unroll
      for (int i = 0; i < kTogether * kRuns; ++i) {
        const u32 offset = (row + i / kRuns * kRowsAtOnce) * kRowBytes +
                           (column + i % kRuns * kRowLanes) * kOutBytes;
        elements[i / kRuns][i % kRuns] =
            LoadSharedElement<kOutBytes>(box + Swizzled<kRowBytes>(offset));
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i, row += kRowsAtOnce, target += kRowsAtOnce * pitch) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          if (row < rows && column + run * kRowLanes < columns) {
            StoreGlobalElement<kOutBytes>(target + run * kRowLanes * kOutBytes, elements[i][run]);
          }
        }
      }
    }
  }

  const Params& params_;
  const ClusterCoord& coord_;
  u32 staging_;
  u32 boxes_sent_ = 0;
};
