// The scales of one step of some rows, which a warp copies to shared memory.
//
// Scales have no alignment, so a row of the panel is the one or two aligned words that hold its
// kBlocks. Only those of a word's bytes that are scales are read.
#pragma once

#include "kernels_src/gemm/mx/device/operands.cuh"

template <int kRows, int kBlocks>
class ScalePanel {
  static constexpr int kWordBytes = kBlocks;
  static constexpr int kRowWords = 2;
  static constexpr int kPitch = kRowWords * kWordBytes;
  static constexpr int kCopyRows = kWarpThreads / kRowWords;
  static constexpr int kLaneBlocks = kBlocks / kRowLanes;
  static constexpr int kStrips = kRows / kStripRows;
  // This makes all of a lane's rows start at the same byte of a word.
  static_assert(kStripRows % kWordBytes == 0);

 public:
  static constexpr int kBytes = (kRows + kCopyRows - 1) / kCopyRows * kCopyRows * kPitch;

  // A row has `width` blocks. Its places in shared memory are `start` plus the offsets that are
  // given below.
  DEVICE_FUNCTION ScalePanel(const Matrix& matrix, i64 width, Rows rows, int first_block, u32 start)
      : pitch_(matrix.pitch), rows_(Kept(rows.count - Lane() / kRowWords)) {
    const u8* const copied = matrix.Row(rows.first + Lane() / kRowWords);
    const int word_start = Lane() % kRowWords * kWordBytes - Misalignment(copied);
    source_ = copied + first_block + word_start;
    word_start_ = Kept(word_start < kBlocks ? word_start : kNever);
    const u8* const first_scale = matrix.pitch == width ? matrix.data : copied;
    foreign_ = source_ < first_scale ? first_scale - source_ : 0;
    target_ = Kept(start + Lane() * kWordBytes);
    read_ = Kept(start + RowOfLane() * kPitch + Misalignment(matrix.Row(rows.first + RowOfLane())));
    first_read_ = Kept(PlaceInRow() * kLaneBlocks);
  }

  // `left` counts the blocks from the start of the step to the end of the row. Rows past the end
  // are zeros, so that they are never taken for large scales.
  DEVICE_FUNCTION void Copy(u32 offset, int left, bool first_step) const {
    const int bytes = min(max(left - word_start_, 0), kWordBytes);
#pragma unroll
    for (int row = 0; row < kRows; row += kCopyRows) {
      const u32 target = target_ + offset + row * kPitch;
      const u8* const source = source_ + row * pitch_;
      if (first_step && foreign_ > 0 && row < rows_) {
        // cp.async can leave out a word's end, but not its start.
#pragma unroll 1
        for (int i = foreign_; i < bytes; ++i) StoreSharedByte(target + i, source[i]);
      } else {
        CopyStartOfWord<kWordBytes>(target, source, row < rows_ ? bytes : 0);
      }
    }
  }

  DEVICE_FUNCTION void Advance(u32 blocks) { source_ += blocks; }

  // Reads the scale of each of the lane's neighbouring blocks, for its row in each strip. A block
  // past the end takes the last one's: it is zeros, and a NaN is in the result anyway.
  DEVICE_FUNCTION void Read(u32 offset, int left, u32 (&scales)[kLaneBlocks * kStrips]) const {
#pragma unroll
    for (int i = 0; i < kLaneBlocks * kStrips; ++i) {
      const int block = min(first_read_ + i / kStrips, left - 1);
      scales[i] = LoadShared<1>(read_ + offset + block + i % kStrips * kStripRows * kPitch);
    }
  }

 private:
  static constexpr int kNever = 1 << 30;

  static DEVICE_FUNCTION int Misalignment(const u8* address) {
    return reinterpret_cast<u64>(address) % kWordBytes;
  }

  // These describe this lane's copies.
  const u8* source_;
  i64 pitch_;
  int rows_;
  int word_start_;  // It counts MX blocks from the start of the step.
  int foreign_;     // The bytes that its first word has ahead of the scales.
  u32 target_;

  u32 read_;
  int first_read_;
};
