// Reads a quantized operand of any Format, one element at a time. WithFormat defines the macros.
#pragma once

#include "kernels_src/device/mx.cuh"

// Says how an element type is packed, and what its codes stand for. One that fills a byte need only
// have a Number.
template <int kType>
struct Codes : PackedCodes<8> {
  static_assert(sizeof(Storage<kType>) == 1);
  static DEVICE_FUNCTION float ToFloat(u32 code) { return Number<kType>::ToFloat(code); }
};

template <>
struct Codes<kMxfp4> : Mx<kMxfp4> {};
template <>
struct Codes<kMxfp6E2m3> : Mx<kMxfp6E2m3> {};
template <>
struct Codes<kMxfp6E3m2> : Mx<kMxfp6E3m2> {};

using Elements = Codes<ELEMENT_TYPE>;

DEVICE_FUNCTION float ElementAt(const void* row, i64 k) {
  return Elements::ToFloat(Elements::CodeAt(row, k));
}

// Row scales are one vector, and block scales a matrix whose rows are `pitch` bytes apart.
DEVICE_FUNCTION float ScaleAt(const u8* scales, i64 pitch, u32 row, u32 k) {
#if SCALE_K
  return LoadNumber<SCALE_TYPE>(scales + row / SCALE_ROWS * pitch, k / SCALE_K);
#else
  return LoadNumber<SCALE_TYPE>(scales, row);
#endif
}
