// How one operand's part of a stage lies in shared memory, for TMA to write and wgmma to read.
#pragma once

#include "kernels_src/gemm/sm90/device/settings.cuh"

constexpr int kMmaStepBytes = 32;  // One wgmma covers this much of K.
constexpr int kElementBytes = sizeof(Storage<TYPE>);
[[maybe_unused]] constexpr int kStepElements = kStepBytes / kElementBytes;

// Describes a matrix to wgmma. Its lines are swizzled, and have kLineBytes.
template <int kLineBytes = kStepBytes>
DEVICE_FUNCTION u64 MatrixAt(u32 address, int panel_bytes = 0) {
  constexpr u64 kEightLinesApart = u64{8 * kLineBytes / 16} << 32;
  constexpr u64 kSwizzle = u64{kLineBytes == 128 ? 1 : kLineBytes == 64 ? 2 : 3} << 62;
  return (address & 0x3FFFF) / 16 | (panel_bytes / 16) << 16 | kEightLinesApart | kSwizzle;
}

// The matrix that starts `times` · `bytes` further on. Only the descriptor's low word changes.
DEVICE_FUNCTION u64 Advanced(u64 matrix, u32 bytes, u32 times = 1) {
  return (matrix >> 32 << 32) | (static_cast<u32>(matrix) + times * (bytes / 16));
}

// An operand that is stored along K is one panel, with a line for each of its kRows. Any other has
// a line for each element of K, and is cut into panels whose lines a swizzle can span. Either way,
// row 64 · i starts at byte 64 · i · kStepBytes.
template <int kRows, bool kAlongK>
struct Panels {
  static constexpr int kPanelRows = kAlongK           ? kRows
                                    : kRows % 64 == 0 ? 64
                                    : kRows % 32 == 0 ? 32
                                                      : 16;
  static constexpr int kCount = kRows / kPanelRows;
  static constexpr int kPanelBytes = kPanelRows * kStepBytes;
  static constexpr int kLineBytes = kAlongK ? kStepBytes : kPanelRows * kElementBytes;
  static_assert(kCount * kPanelRows == kRows && (kAlongK || kElementBytes == 2));

  // Each wgmma of a step finds its part of K this much further on.
  static constexpr int kMmaBytes = kMmaStepBytes * (kAlongK ? 1 : kLineBytes / kElementBytes);

  // Returns the descriptor of the rows that start at `address`.
  static DEVICE_FUNCTION u64 Matrix(u32 address) {
    return MatrixAt<kLineBytes>(address, kAlongK ? 0 : kPanelBytes);
  }
};

using TokenPanels = Panels<BLOCK_M, kTokensAlongK>;
using WeightPanels = Panels<BLOCK_N, kWeightsAlongK>;
