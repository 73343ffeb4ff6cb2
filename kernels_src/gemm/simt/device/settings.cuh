// What a binary is compiled with. plan.cc defines the macros.
#pragma once

#include "kernels_src/gemm/simt/device/instructions.cuh"
#include "kernels_src/gemm/simt/params.cuh"

namespace f32 {

using namespace gemmtune::f32;

constexpr int kBlockK = BLOCK_K;
constexpr int kStages = STAGES;
// The CTA's threads form slices, each of which has the whole tile and its share of every stage.
constexpr int kSlices = SLICES;
constexpr int kSliceK = kBlockK / kSlices;

// One operand's part of a tile. Its "rows" are those of A, or the columns of B.
template <int kTileRows, int kThreadRows, bool kKMajorInMemory, bool kKMajorInStage, bool kAligned>
struct Side {
  static constexpr int kRows = kTileRows;
  static constexpr int kOwnRows = kThreadRows;
  static constexpr int kThreads = kRows / kOwnRows;

  static constexpr bool kSourceKMajor = kKMajorInMemory;
  static constexpr bool kKMajor = kKMajorInStage;
  static constexpr bool kTransposed = kSourceKMajor != kKMajor;
  static constexpr int kCopyWidth = kAligned && !kTransposed ? 4 : 1;

  // These are sizes within a stage, in bytes.
  static constexpr int kPitch = 4 * ((kKMajor ? kBlockK : kRows) + kPadding);
  static constexpr int kBytes = (kKMajor ? kRows : kBlockK) * kPitch;
  static constexpr DEVICE_FUNCTION int Offset(int row, int k) {
    return kKMajor ? row * kPitch + 4 * k : k * kPitch + 4 * row;
  }

  // Threads take turns with runs of rows, so that together they read neighbouring banks.
  static constexpr int kRun = kKMajor ? 1 : 4;
  static constexpr DEVICE_FUNCTION int FirstRow(int thread) { return thread * kRun; }
  static constexpr DEVICE_FUNCTION int RowsToOwn(int i) {
    return i / kRun * kRun * kThreads + i % kRun;
  }

  static_assert(kRows % kOwnRows == 0 && kOwnRows % 4 == 0);
};

using A = Side<BLOCK_M, THREAD_M, A_K_MAJOR, A_STAGED_K_MAJOR, A_ALIGNED>;
using B = Side<BLOCK_N, THREAD_N, B_K_MAJOR, B_STAGED_K_MAJOR, B_ALIGNED>;

constexpr int kSliceThreads = A::kThreads * B::kThreads;
constexpr int kThreads = kSlices * kSliceThreads;
constexpr int kStageBytes = A::kBytes + B::kBytes;

static_assert(kStages >= 2 && kSliceK % 4 == 0);

// A thread's place among those that multiply.
struct Place {
  int m;
  int n;
  int slice;

  // Shared memory serves a warp's 16-byte loads twice as fast if each lane shares its address with
  // the lane one or two away. So a thread's lowest bit goes along N, and the next along M.
  static DEVICE_FUNCTION Place Mine() {
    constexpr u32 kPair = A::kThreads > 1 ? 2 : 1;
    constexpr u32 kWide = B::kThreads < 8 ? B::kThreads : 8;
    static_assert(A::kThreads % kPair == 0 && B::kThreads % kWide == 0 && kWide % 2 == 0);
    const u32 thread = Thread() % kSliceThreads;
    const u32 m = thread / (kPair * kWide) % (A::kThreads / kPair) * kPair + thread / 2 % kPair;
    const u32 n = thread / (A::kThreads * kWide) * kWide + thread / (2 * kPair) % (kWide / 2) * 2 +
                  thread % 2;
    return {static_cast<int>(m), static_cast<int>(n), static_cast<int>(Thread() / kSliceThreads)};
  }
};

using Accumulators = float[A::kOwnRows][B::kOwnRows];

}  // namespace f32
