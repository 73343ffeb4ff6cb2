// Copies pieces of the operands into scratch memory as floats, in the order that they are read.
#pragma once

#include "kernels_src/gemm/cpu/schedule.cuh"

// A piece of A or B as it is stored: `lines` runs of `width` elements, `pitch` bytes apart.
struct Piece {
  const u8* data;
  i64 pitch;
  i64 lines;
  i64 width;

  // `count` rows of A or columns of B from `first`, and `depth` elements of K from `k`.
  template <bool kKMajor>
  static DEVICE_FUNCTION Piece Of(const Operand& operand, i64 batch, i64 first, i64 count, i64 k,
                                  i64 depth) {
    constexpr i64 kBytes = kBytesOf<kInType>;
    if (kKMajor) return {operand.Row(batch, first) + k * kBytes, operand.pitch, count, depth};
    return {operand.Row(batch, k) + first * kBytes, operand.pitch, depth, count};
  }

  const u8* At(i64 line, i64 i) const { return data + line * pitch + i * kBytesOf<kInType>; }

  // With kMasked, whatever is outside the piece reads as zero.
  template <bool kMasked>
  DEVICE_FUNCTION Floats Vector(i64 line, i64 i) const {
    return LoadUpTo<kInType, kMasked>(At(line, i), line < lines ? width - i : 0);
  }
};

// Writes `lines` lines, `target_pitch` floats apart. Each is padded with zeros to whole vectors,
// and those that the piece lacks are all zeros.
template <bool kMasked>
__attribute__((noinline)) void PackLines(Piece piece, i64 lines, float* target, i64 target_pitch) {
  for (i64 line = 0; line < lines; ++line, target += target_pitch) {
    for (i64 i = 0; i < piece.width; i += kLanes) {
      Write(target + i, line < piece.lines ? piece.Vector<kMasked>(line, i) : Floats{});
    }
  }
}

// A panel holds kMicroN columns of B, one step of K after another. The next two functions write
// panels that are `stride` floats apart, and pad the last with zeros.

// Packs a B whose lines run along N.
template <bool kMasked>
__attribute__((noinline)) void PackPanels(Piece piece, float* panels, i64 stride) {
  for (i64 k = 0; k < piece.lines; ++k) {
    float* target = panels + k * kMicroN;
    for (i64 column = 0; column < piece.width; column += kMicroN, target += stride) {
      for (int i = 0; i < kMicroN; i += kLanes) {
        Write(target + i, piece.Vector<kMasked>(k, column + i));
      }
    }
  }
}

// Packs a B whose lines run along K. It pads K to whole vectors too.
template <bool kMasked>
__attribute__((noinline)) void PackPanelsTransposing(Piece piece, float* panels, i64 stride) {
  const i64 padded_lines = CeilDiv(piece.lines, kMicroN) * kMicroN;
  for (i64 column = 0; column < padded_lines; column += kLanes) {
    float* const target = panels + column / kMicroN * stride + column % kMicroN;
    for (i64 k = 0; k < piece.width; k += kLanes) {
      Floats square[kLanes];
      if (!kMasked || (column + kLanes <= piece.lines && k + kLanes <= piece.width)) {
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) square[i] = piece.Vector<false>(column + i, k);
      } else {
        Piece edge = {piece.At(column, k), piece.pitch, piece.lines - column,
                      Min(piece.width - k, kLanes)};
        float padded[kLanes * kLanes];
        PackLines<true>(edge, kLanes, padded, kLanes);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) square[i] = Load<kF32>(padded + i * kLanes);
      }
      Transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) Write(target + (k + i) * kMicroN, square[i]);
    }
  }
}
