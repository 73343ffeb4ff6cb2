// The boxes in which a warp's results pass through shared memory, without swap-AB. They are
// numbered through the slabs first, and then along N.
#pragma once

#include "kernels_src/gemm/sm90/device/residual.cuh"

constexpr int kResultFragments = kFragments / kHalves;

struct Box {
  static constexpr int kRows = kStoreRows;
  static constexpr int kWidth = STORE_COLUMNS / 8;  // It counts fragments.
  static constexpr int kRowBytes = STORE_COLUMNS * kOutBytes;
  static constexpr int kBytes = kRows * kRowBytes;
  static constexpr int kCount = (kResultFragments + kWidth - 1) / kWidth * kSlabs;
  // A warp moves a box in this many vectors of 16 bytes for each lane.
  static constexpr int kVectors = kBytes / (kWarpThreads * 16);
  static_assert(kResultFragments % 2 == 0 && kWidth % 2 == 0);

  u32 address;

  // The accumulators may end within the last box.
  static constexpr int FragmentsFrom(int first) {
    return kResultFragments - first < kWidth ? kResultFragments - first : kWidth;
  }

  // These say where in the box a lane's vectors are.
  static DEVICE_FUNCTION int RowOfVector(int vector) {
    return (vector * kWarpThreads + Lane()) / (kRowBytes / 16);
  }
  static DEVICE_FUNCTION int ByteOfVectors() { return Lane() % (kRowBytes / 16) * 16; }

  DEVICE_FUNCTION u32 At(int row, int byte) const {
    return address + Swizzled<kRowBytes>(row * kRowBytes + byte);
  }

  // Returns the lane's address for ldmatrix or stmatrix, of two fragments of 16-bit results.
  DEVICE_FUNCTION u32 MatricesAt(int fragment) const {
    return At(Lane() % kRows, (fragment + Lane() / kRows) * 16);
  }
};

// Counts the boxes that a consumer has registers for, beside so many slabs of accumulators.
constexpr int BoxesBeside(int slabs) {
  // An activation needs a temporary for each of a box's results.
  constexpr int kOtherRegisters = 40 + (ACTIVATION ? Box::kWidth * 4 : 0);
  const int boxes =
      (kConsumerRegisters - kOtherRegisters - slabs * kFragments * 4) / (4 * Box::kVectors);
  return boxes < 0 ? 0 : boxes < Box::kCount ? boxes : Box::kCount;
}

// An aligned residual, which a warp loads in whole lines and hands to its accumulators through a
// box. Loads in the accumulators' own layout would touch eight lines each. As much as there are
// registers for is loaded before the main loop.
class BoxedResidual {
 public:
  DEVICE_FUNCTION BoxedResidual(const Params& params, const Tile& tile)
      : params_(params), tile_(tile) {
    if constexpr (kEarly < Box::kCount) PrefetchResidual(params, tile);
#pragma unroll
    for (int index = 0; index < kEarly; ++index) Load(index);
  }

  // The epilogue calls it first.
  DEVICE_FUNCTION void Begin() {
#pragma unroll
    for (int index = kEarly; index < kHeld; ++index) Load(index);
  }

  // `first` is the first fragment of the box with that index.
  DEVICE_FUNCTION void AddTo(Slab& sums, int first, Box box, int index) {
#pragma unroll
    for (int i = 0; i < Box::kVectors; ++i)
      StoreShared(box.At(Box::RowOfVector(i), Box::ByteOfVectors()), held_[index % kHeld][i]);
    __syncwarp();
    if (index + kHeld < Box::kCount) Load(index + kHeld);
#pragma unroll
    for (int i = 0; i < Box::FragmentsFrom(first); i += 2) {
      u32 pairs[4];
      LoadMatrices</*kTransposed=*/false>(box.MatricesAt(i), pairs);
#pragma unroll
      for (int j = 0; j < 8; ++j)
        sums[first + i + j / 4][j % 4] += Widened(pairs[j / 2] >> j % 2 * 16);
    }
  }

 private:
  // The main loop may have a further slab, for its promotion.
  static constexpr int kEarly = BoxesBeside(kSlabs + kPrecise);
  static constexpr int kHeld = BoxesBeside(kSlabs) > 0 ? BoxesBeside(kSlabs) : 1;

  DEVICE_FUNCTION void Load(int index) {
    const int row = RowOfWarp(Warp()) + index % kSlabs * kMmaRows;
    const i64 byte = min(i64{tile_.n + index / kSlabs * STORE_COLUMNS} * 2 + Box::ByteOfVectors(),
                         PartOf(params_, tile_).n * 2 - 16);
#pragma unroll
    for (int i = 0; i < Box::kVectors; ++i)
      LoadGlobal(ResidualRow(params_, tile_, row + Box::RowOfVector(i)) + byte,
                 held_[index % kHeld][i]);
  }

  const Params& params_;
  const Tile& tile_;
  u32 held_[kHeld][Box::kVectors][4];
};
