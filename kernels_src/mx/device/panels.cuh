// A panel is one step of some rows of a matrix. A warp copies it to shared memory in whole sectors,
// and then each lane reads its own block of a row in each strip.
#pragma once

#include "kernels_src/mx/device/instructions.cuh"
#include "kernels_src/mx/device/share.cuh"

// Where a warp is along K: `left` counts the blocks from the start of a step to the end of the row.
// No more is copied once it is not positive.

template <int kBlockBytes, int kRows, bool kStream = false>
class ElementPanel {
  static constexpr int kRowBytes = kStepBlocks * kBlockBytes;
  // Rows of bf16 would all start in the same bank.
  static constexpr int kPitch = kRowBytes + (kRowBytes % 128 == 0 ? 16 : 0);

 public:
  static constexpr int kBytes = kRows * kPitch;
  using Block = u32[kBlockBytes / 4];

  DEVICE_FUNCTION ElementPanel(const Matrix& matrix, Rows rows, const Share& share)
      : source_(matrix.Row(rows.first + CopyRow()) + share.FirstBlock() * kBlockBytes + CopyByte()),
        pitch_(matrix.pitch),
        rows_(CopyRow() < kCopyRows ? rows.count - CopyRow() : 0) {}

  // Rows past the end are left as they were, as their sums are dropped. Blocks past it are zeros.
  DEVICE_FUNCTION void Copy(u32 panel, int left, int first_row = 0, int count = kRows) const {
    const u32 target = panel + CopyRow() * kPitch + CopyByte();
    const int rows = left > 0 ? rows_ : 0;
#pragma unroll
    for (int row = first_row; row < first_row + count; row += kCopyRows) {
      if (row < rows) {
        CopyOrZero<COPY_BYTES, kStream>(target + row * kPitch, source_ + row * pitch_,
                                        CopyByte() / kBlockBytes < left);
      }
    }
  }

  DEVICE_FUNCTION void Advance(int blocks) { source_ += blocks * kBlockBytes; }

  static DEVICE_FUNCTION void Read(u32 panel, int strip, Block& block) {
    const u32 lane = panel + RowOfLane() * kPitch + BlockOfLane() * kBlockBytes;
    LoadSharedWords(lane + strip * kStripRows * kPitch, block);
  }

 private:
  // The rows that one instruction copies. With six-bit elements, it leaves a quarter of the lanes
  // idle.
  static constexpr int kRowLanes = kRowBytes / COPY_BYTES;
  static constexpr int kCopyRows = (kRowLanes % 3 == 0 ? 24 : kWarpThreads) / kRowLanes;

  static DEVICE_FUNCTION int CopyRow() { return Lane() / kRowLanes; }
  static DEVICE_FUNCTION int CopyByte() { return Lane() % kRowLanes * COPY_BYTES; }

  const u8* source_;
  i64 pitch_;
  int rows_;
};

// Scales have no alignment, so a row of the panel is the one or two aligned words that hold its
// four. Rows that are a multiple of four apart start at the same byte of a word.
template <int kRows>
class ScalePanel {
  static constexpr int kWordBytes = 4;
  static constexpr int kRowWords = 2;
  static constexpr int kPitch = kRowWords * kWordBytes;
  static constexpr int kCopyRows = kWarpThreads / kRowWords;
  static constexpr int kCopies = (kRows + kCopyRows - 1) / kCopyRows;

 public:
  static constexpr int kBytes = kCopies * kCopyRows * kPitch;

  DEVICE_FUNCTION ScalePanel(const Matrix& matrix, Rows rows, const Share& share)
      : pitch_(matrix.pitch), rows_(rows.count - Lane() / kRowWords) {
    const u8* const copied = matrix.Row(rows.first + Lane() / kRowWords);
    first_block_ = Lane() % kRowWords * kWordBytes - Misalignment(copied);
    source_ = copied + share.FirstBlock() + first_block_;
    read_ = RowOfLane() * kPitch + Misalignment(matrix.Row(rows.first + RowOfLane()));
  }

  // Rows past the end are zeros, so that they are never taken for large scales.
  DEVICE_FUNCTION void Copy(u32 panel, int left) const {
    const int rows = max(first_block_, 0) < min(left, kStepBlocks) ? rows_ : 0;
#pragma unroll
    for (int row = 0; row < kRows; row += kCopyRows) {
      CopyOrZero<kWordBytes>(panel + Lane() * kWordBytes + row * kPitch, source_ + row * pitch_,
                             row < rows);
    }
  }

  DEVICE_FUNCTION void Advance(int blocks) { source_ += blocks; }

  // A block past the end takes the last one's: it is zeros, and a NaN is in the result anyway.
  DEVICE_FUNCTION void Read(u32 panel, int left, u32 (&scales)[kRows / kStripRows]) const {
    const u32 lane = panel + read_ + min(BlockOfLane(), left - 1);
#pragma unroll
    for (int row = 0; row < kRows; row += kStripRows) {
      scales[row / kStripRows] = LoadSharedByte(lane + row * kPitch);
    }
  }

 private:
  static DEVICE_FUNCTION int Misalignment(const u8* address) {
    return reinterpret_cast<u64>(address) % kWordBytes;
  }

  const u8* source_;
  i64 pitch_;
  int rows_;
  int first_block_;  // Of the word that this lane copies, counted from the start of the step.
  u32 read_;
};
