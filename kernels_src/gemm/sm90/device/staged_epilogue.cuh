// Stores a tile whose accumulators have a row for each token. Each warp passes its 16 rows through
// shared memory of its own, a box of STORE_COLUMNS at a time, so no warp waits for another.
#pragma once

#include "kernels_src/gemm/sm90/device/boxes.cuh"
#include "kernels_src/gemm/sm90/device/schedule.cuh"
#include "kernels_src/gemm/sm90/device/warp_partials.cuh"

class StagedEpilogue {
 public:
#if RESIDUAL && TMA_STORE
  using Preparation = BoxedResidual;
  static constexpr bool kBoxedResidual = true;
#else
  using Preparation = PrefetchedResidual;
  static constexpr bool kBoxedResidual = false;
#endif

  DEVICE_FUNCTION StagedEpilogue(const Params& params, const ClusterCoord& coord)
      : params_(params),
        coord_(coord),
        staging_(SharedBase() + kBarrierBytes + Warp() * kWarpStagingBytes) {}

  template <typename OwnResidual>
  DEVICE_FUNCTION void Store(Accumulators& sums, const Factors& factors, OwnResidual& residual,
                             const Tile& tile) {
    if (SPLITS && coord_.splits > 1 && !GatherPartials(params_, coord_, sums)) return;
    if constexpr (kBoxedResidual) residual.Begin();
    const int row = tile.m + RowOfWarp(Warp());
#pragma unroll
    for (int first = 0; first < kResultFragments; first += Box::kWidth) {
      const int width = ResultWidth(params_) - first * 8;
      if (width <= 0) break;
#pragma unroll
      for (int i = 0; i < Box::FragmentsFrom(first); ++i) {
        factors.Apply(sums, first + i);
        if constexpr (GATED) factors.Apply(sums, UpOf(first + i));
      }
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        // One box is completed at a time, as the temporaries of two boxes' activations would spill.
#pragma unroll
        for (int i = 0; i < Box::FragmentsFrom(first); ++i) Complete(sums, tile, slab, first + i);
        const Box box = NextBox();
        if constexpr (kBoxedResidual)
          residual.AddTo(sums[slab], first, box, first / Box::kWidth * kSlabs + slab);
        Fill(box, sums[slab], first);
        Send(box, tile, {tile.n + first * 8, row + slab * kMmaRows, tile.result}, width);
      }
    }
  }

  // Shared memory must outlast the stores that read it.
  DEVICE_FUNCTION void Finish() const {
    if (TMA_STORE && Elected()) AwaitStoreReads<0>();
  }

 private:
  static constexpr int kBoxes = kWarpStagingBytes / Box::kBytes;

  // Returns the fragment of the up projection that goes with one of the gate.
  static constexpr int UpOf(int fragment) { return fragment + kResultFragments; }

  // Turns a fragment that has its factors into results.
  DEVICE_FUNCTION void Complete(Accumulators& sums, const Tile& tile, int slab,
                                int fragment) const {
    Fragment& results = sums[slab][fragment];
    if constexpr (GATED) {
      Gate(results, sums[slab][UpOf(fragment)]);
    } else {
      Activate(results);
    }
    if constexpr (!kBoxedResidual)
      AddResidual(params_, tile, RowOfWarp(Warp()) + slab * kMmaRows, fragment * 8, results);
  }

  DEVICE_FUNCTION Box NextBox() {
    if (TMA_STORE && Elected()) AwaitStoreReads<kBoxes - 1>();
    __syncwarp();
    return {staging_ + boxes_sent_++ % kBoxes * Box::kBytes};
  }

  static DEVICE_FUNCTION void Fill(Box box, const Slab& sums, int first) {
    if constexpr (kOutType == kF32) {
#pragma unroll
      for (int i = 0; i < Box::FragmentsFrom(first) * 2; ++i) {
        const float* const pair = sums[first + i / 2] + i % 2 * 2;
        StoreShared(box.At(Lane() / 4 + i % 2 * 8, i / 2 * 32 + Lane() % 4 * 8), pair[0], pair[1]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < Box::FragmentsFrom(first); i += 2) {
        u32 pairs[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const float* const pair = sums[first + i + j / 2] + j % 2 * 2;
          pairs[j] = RoundedPair<kOutType>(pair[0], pair[1]);
        }
        StoreMatrices(box.MatricesAt(i), pairs);
      }
    }
    if (TMA_STORE) FenceSharedWrites();
    __syncwarp();
  }

  // The tile has `width` columns from the box's first on.
  DEVICE_FUNCTION void Send(Box box, const Tile& tile, Coordinates at, int width) const {
    // TMA clips a box at the tensor's edges, but knows nothing of a group's or a tile's.
    const bool by_tma = TMA_STORE && width >= STORE_COLUMNS &&
                        (kGrouping == Grouping::kNone || at.row + Box::kRows <= tile.m_end);
    if (!by_tma) {
      const GemmPart& part = PartOf(params_, tile);
      const int rows = min(tile.m_end - at.row, Box::kRows);
      const int columns = min(min(static_cast<int>(part.n) - at.column, width), STORE_COLUMNS);
      u8* const target = part.out.Row(at.batch, at.row) + i64{at.column} * kOutBytes;
      // A result that TMA can store has whole, aligned vectors.
      if constexpr (TMA_STORE) {
        CopyVectors(box, target, part.out.pitch, rows, columns);
      } else {
        Copy(box, target, part.out.pitch, rows, columns, params_.out_alignment == 16);
      }
    }
#if TMA_STORE
    if (Elected()) {
      if (by_tma) StoreBox(params_.out_maps[RESULTS > 1 ? tile.part : 0], at, box.address);
      CommitStores();
    }
#endif
  }

  // Only a whole warp may call a function that is not inlined. ptxas lets it overwrite uniform
  // registers, which the lanes on the other side of a branch may still be using.
  static __device__ __noinline__ void Copy(Box box, u8* target, i64 pitch, int rows, int columns,
                                           bool aligned) {
    if (aligned && columns * kOutBytes % 16 == 0) {
      CopyVectors(box, target, pitch, rows, columns);
    } else {
      CopyElements(box, target, pitch, rows, columns);
    }
  }

  static DEVICE_FUNCTION void CopyVectors(Box box, u8* target, i64 pitch, int rows, int columns) {
    const int byte = Box::ByteOfVectors();
    u32 vectors[Box::kVectors][4];
#pragma unroll
    for (int i = 0; i < Box::kVectors; ++i)
      LoadShared(box.At(Box::RowOfVector(i), byte), vectors[i]);
#pragma unroll
    for (int i = 0; i < Box::kVectors; ++i) {
      const int row = Box::RowOfVector(i);
      StoreGlobalIf(row < rows && byte < columns * kOutBytes, target + row * pitch + byte,
                    vectors[i]);
    }
  }

  // Neighbouring lanes take neighbouring elements, so a row of any alignment goes out in long runs.
  static DEVICE_FUNCTION void CopyElements(Box box, u8* target, i64 pitch, int rows, int columns) {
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
        elements[i / kRuns][i % kRuns] = LoadShared<kOutBytes>(
            box.At(row + i / kRuns * kRowsAtOnce, (column + i % kRuns * kRowLanes) * kOutBytes));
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
