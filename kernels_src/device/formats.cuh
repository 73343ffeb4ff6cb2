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

// The zero point is still to be taken off.
template <>
struct Codes<kInt4> : PackedCodes<4> {
  static DEVICE_FUNCTION float ToFloat(u32 code) { return static_cast<float>(code); }
};

// The E4M3 of prepacked weights is the same on every device.
constexpr int kElementType = PREPACKED && ELEMENT_TYPE == kE4m3 ? kE4m3Fn : ELEMENT_TYPE;
constexpr int kScaleType = PREPACKED && SCALE_TYPE == kE4m3 ? kE4m3Fn : SCALE_TYPE;

using Elements = Codes<kElementType>;

DEVICE_FUNCTION float ElementAt(const void* row, i64 k) {
  return Elements::ToFloat(Elements::CodeAt(row, k));
}

// Row scales are one vector, and block scales a matrix whose rows are `pitch` bytes apart.
DEVICE_FUNCTION float ScaleAt(const u8* scales, i64 pitch, u32 row, u32 k) {
#if SCALE_K
  return LoadNumber<kScaleType>(scales + row / SCALE_ROWS * pitch, k / SCALE_K);
#else
  return LoadNumber<kScaleType>(scales, row);
#endif
}
