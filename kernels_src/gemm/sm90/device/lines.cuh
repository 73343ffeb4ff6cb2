// Stores a swapped tile in whole lines of 128 bytes. A warp has only a quarter of a token's line,
// so a consumer transposes its results through shared memory, kStoreRows tokens at a time.
#pragma once

#include "kernels_src/gemm/sm90/device/lane_target.cuh"
#include "kernels_src/gemm/sm90/device/multiply.cuh"

// The results have 16 bits, and their rows are whole, aligned runs of 16 bytes.
class LineWriter {
 public:
  static constexpr int kBoxFragments = kStoreRows / 8;

  static DEVICE_FUNCTION LanePlace FirstPlace() {
    return {Thread() / 8, Consumer() * kResultSlabs * kMmaRows + Thread() % 8 * 8};
  }

  // Stores the tokens of kBoxFragments fragments. All of a consumer's threads call it.
  DEVICE_FUNCTION void Write(const Accumulators& results, int first, const LaneTarget& target) {
#pragma unroll
    for (int slab = 0; slab < kResultSlabs; ++slab) {
      const u32 box = NextBox();
      Fill(box, results[slab], first);
      SyncOn(kBoxFilledBarrier + Consumer(), kWarpgroupThreads);
      u32 vector[4];
      LoadShared(box + Swizzled<kLineBytes>(Thread() * sizeof(vector)), vector);
      StoreGlobalIf(target.Has(first * 8, slab * kMmaRows), target.At(first * 8, slab * kMmaRows),
                    vector);
    }
  }

 private:
  static constexpr int kLineBytes = kMmaRows * 2;
  static constexpr int kBoxBytes = kStoreRows * kLineBytes;
  static_assert(kLineStagingBytes == 2 * kBoxBytes);

  static DEVICE_FUNCTION u32 Consumer() { return threadIdx.x / kWarpgroupThreads; }
  static DEVICE_FUNCTION u32 Thread() { return threadIdx.x % kWarpgroupThreads; }

  // With two boxes, the barrier that follows the filling of one also says that the other is read.
  // They take the place of split-K partials, as a launch has only one or the other.
  DEVICE_FUNCTION u32 NextBox() {
    box_ ^= kBoxBytes;
    return PartialsBase() + Consumer() * kLineStagingBytes + box_;
  }

  // Where the fragments are odd in number, the last one also fills the rest of its box.
  static DEVICE_FUNCTION void Fill(u32 box, const Slab& results, int first) {
    u32 pairs[2 * kBoxFragments];
#pragma unroll
    for (int i = 0; i < 2 * kBoxFragments; ++i) {
      const float* const pair = results[min(first + i / 2, kFragments - 1)] + i % 2 * 2;
      pairs[i] = RoundedPair<kOutType>(pair[0], pair[1]);
    }
    // Each eight lanes give the rows of one matrix: a fragment's eight tokens, by the first or the
    // second eight of the warp's 16 weight rows.
    const u32 token = Thread() / 16 % 2 * 8 + Thread() % 8;
    const u32 byte = Thread() / kWarpThreads * 32 + Thread() / 8 % 2 * 16;
    StoreMatrices</*kTransposed=*/true>(box + Swizzled<kLineBytes>(token * kLineBytes + byte),
                                        pairs);
  }

  u32 box_ = 0;  // It is the offset of the last one that was filled.
};
