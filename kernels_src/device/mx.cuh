// The OCP microscaling formats: what their codes stand for, and how they are packed.
#pragma once

#include "kernels_src/device/numbers.cuh"

// The elements along K that share a scale.
constexpr int kMxBlock = 32;

// Codes of up to eight bits. A row of them is a string of bits from the lowest of its first byte
// on.
template <int kCodeBits>
struct PackedCodes {
  static constexpr int kBits = kCodeBits;

  // It reads only the bytes that hold the code.
  static DEVICE_FUNCTION u32 CodeAt(const void* row, i64 index) {
    const i64 bit = index * kBits;
    const u8* const bytes = static_cast<const u8*>(row);
    const u32 pair = bytes[bit >> 3] | u32{bytes[(bit + kBits - 1) >> 3]} << 8;
    return pair >> (bit & 7) & ((1U << kBits) - 1);
  }
};

// A sign, an exponent and a mantissa, with no infinity and no NaN.
template <int kExponentBits, int kMantissaBits>
struct MxElement : PackedCodes<1 + kExponentBits + kMantissaBits> {
  static constexpr int kBits = 1 + kExponentBits + kMantissaBits;
  static constexpr int kBlockBytes = kMxBlock * kBits / 8;
  static constexpr u32 kSign = 1U << (kBits - 1);
  using Finite = SmallFloat<kMantissaBits, (1 << (kExponentBits - 1)) - 1>;

  // It is exact. Bits above the code's are ignored.
  static DEVICE_FUNCTION float ToFloat(u32 code) {
    return FloatOfBits((code & kSign) << (32 - kBits) | Finite::Widen(code & (kSign - 1)));
  }
};

template <int kType>
struct Mx;
template <>
struct Mx<kMxfp4> : MxElement<2, 1> {};
template <>
struct Mx<kMxfp6E2m3> : MxElement<2, 3> {};
template <>
struct Mx<kMxfp6E3m2> : MxElement<3, 2> {};

// 2^(code - 127). Code 0 is a subnormal float, not zero.
template <>
struct Number<kE8m0> {
  using Storage = u8;
  static constexpr u32 kBias = 127;
  static constexpr u32 kNan = 0xFF;

  static DEVICE_FUNCTION float ToFloat(u8 code) {
    return FloatOfBits(code == kNan ? kFloatNan : code == 0 ? 1U << 22 : u32{code} << 23);
  }
};
