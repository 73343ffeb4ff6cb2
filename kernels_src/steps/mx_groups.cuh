// Reading an MX operand for a kernel in which each thread takes one group of elements.
#pragma once

#include "kernels_src/device/ptx.cuh"
#include "kernels_src/steps/params.cuh"

// It needs the instructions above.
#include "kernels_src/device/mx_unpack.cuh"

using Format = Unpacker<PACKED_TYPE>;

constexpr int kThreads = gemmtune::steps::kDequantizeThreads;
using Matrix = gemmtune::steps::Quantized;

struct Place {
  i64 row;
  u32 group;

  DEVICE_FUNCTION Place(u32 block, u32 groups_in_row) {
    const u64 index = u64{block} * kThreads + threadIdx.x;
    row = index / groups_in_row;
    group = index - row * groups_in_row;
  }
};

template <int kWords>
DEVICE_FUNCTION void LoadGroup(const Matrix& matrix, Place place, u32 (&words)[kWords]) {
  const u8* const bytes = matrix.data + place.row * matrix.pitch + i64{place.group} * kWords * 4;
  if (matrix.alignment >= 4) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = reinterpret_cast<const u32*>(bytes)[i];
  } else {
#pragma unroll
    for (int i = 0; i < kWords * 4; ++i) {
      words[i / 4] = (i % 4 == 0 ? 0 : words[i / 4]) | u32{bytes[i]} << i % 4 * 8;
    }
  }
}

// The pairs are in the order of Format::ElementAt.
DEVICE_FUNCTION void DequantizeGroup(const Matrix& matrix, Place place, GroupPairs& pairs) {
  const u32 scale =
      matrix.scales[place.row * matrix.scale_pitch + place.group / (kMxBlock / kGroupElements)];
  u32 words[Format::kGroupWords];
  LoadGroup(matrix, place, words);
  Format::Spread(words, pairs);
  MultiplyPairs(pairs, Format::FirstFactor(scale));
  MultiplyPairs(pairs, Format::SecondFactor(scale));
}
