// Turns a word of prepacked codes into pairs of bf16 or f16, exactly and with no conversion
// instruction. Pair j is code j of the word's low half, and code j of its high half.
#pragma once

#include "kernels_src/device/ptx.cuh"

constexpr u32 Twice(u32 half) { return half * 0x10001; }

// The arithmetic of pairs of kType.
template <int kType>
struct Pairs {
  static constexpr int kMantissaBits = kType == kBf16 ? 7 : 10;
  static constexpr int kBias = kType == kBf16 ? 127 : 15;
  static constexpr u32 kSigns = Twice(0x8000);

  static constexpr u32 PowerOfTwo(int exponent) {
    return Twice((kBias + exponent) << kMantissaBits);
  }
  // An integer in the mantissa of this number is added to it.
  static constexpr u32 kIntegerBase = Twice((kBias + kMantissaBits) << kMantissaBits);

  static DEVICE_FUNCTION u32 Sum(u32 a, u32 b) { return FusedPair<kType>(a, PowerOfTwo(0), b); }
  // Adding a negative zero changes nothing.
  static DEVICE_FUNCTION u32 Product(u32 a, u32 b) { return FusedPair<kType>(a, b, kSigns); }
};

// Each element type is a specialization. Its Pair gives the values times 2^kExponent, which it is
// left to a scale to undo. Each half of `zeros` is the zero point of a type that has one.
template <int kElement, int kType>
struct CodePairs;

// A byte, with zeros above it, is that multiple of the least subnormal in either type. So the codes
// in both of its halves need only a mask, and one fused multiplication puts them in their place.
template <int kType>
struct CodePairs<kInt4, kType> : Pairs<kType> {
  using Base = Pairs<kType>;
  static constexpr int kExponent = 1 - Base::kMantissaBits;

  static DEVICE_FUNCTION u32 Pair(u32 word, int j, u32 zeros) {
    const int shift = j % 2 * 4;
    return FusedPair<kType>(word >> j / 2 * 8 & Twice(0xF << shift),
                            Base::PowerOfTwo(Base::kBias - shift),
                            Base::Product(zeros, Base::PowerOfTwo(Base::kBias) | Base::kSigns));
  }
};

// The mantissa of bf16 holds seven bits. The sign bit lands in the exponent of the negative base,
// and so takes off a further 128.
template <int kType>
struct CodePairs<kInt8, kType> : Pairs<kType> {
  using Base = Pairs<kType>;
  static constexpr int kExponent = 0;

  static DEVICE_FUNCTION u32 Pair(u32 word, int j, u32 /*zeros*/) {
    const u32 codes = word >> 8 * j;
    constexpr u32 kNegativeBase = Base::kIntegerBase | Base::kSigns;
    if constexpr (kType == kBf16) {
      return Base::Sum(SelectBits(Twice(0x7F), codes, Base::kIntegerBase),
                       SelectBits(Twice(0x80), codes, kNegativeBase));
    } else {
      return Base::Sum((codes & Twice(0xFF)) ^ (Base::kIntegerBase | Twice(0x80)),
                       kNegativeBase | Twice(0x80));
    }
  }
};

// A float's exponent and mantissa go to either side of the wider type's boundary between the two,
// which is right for subnormals too.
template <int kType, int kExponentBits, int kMantissaBits>
struct FloatCodePairs : Pairs<kType> {
  using Base = Pairs<kType>;
  static constexpr int kBits = 1 + kExponentBits + kMantissaBits;
  static constexpr int kLowestBit = Base::kMantissaBits - kMantissaBits;
  static constexpr u32 kMagnitudes = Twice(((1U << (kBits - 1)) - 1) << kLowestBit);
  static constexpr int kExponent = (1 << (kExponentBits - 1)) - 1 - Base::kBias;

  static DEVICE_FUNCTION u32 Pair(u32 word, int j, u32 /*zeros*/ = 0) {
    const int shift = kLowestBit - kBits * j;
    return SelectBits(kMagnitudes, shift < 0 ? word >> -shift : word << shift,
                      word << (16 - kBits * (j + 1)) & Base::kSigns);
  }
};

template <>
struct CodePairs<kE4m3, kF16> : FloatCodePairs<kF16, 4, 3> {};
template <>
struct CodePairs<kMxfp4, kF16> : FloatCodePairs<kF16, 2, 1> {};

// Left at 2^-120, the products with small tokens would underflow.
template <>
struct CodePairs<kE4m3, kBf16> : Pairs<kBf16> {
  using Codes = FloatCodePairs<kBf16, 4, 3>;
  static constexpr int kExponent = 0;

  static DEVICE_FUNCTION u32 Pair(u32 word, int j, u32 /*zeros*/ = 0) {
    return Product(Codes::Pair(word, j), PowerOfTwo(-Codes::kExponent));
  }
};

// One multiplication makes both shifts, and spares the integer units, which 4-bit codes keep
// busiest.
template <>
struct CodePairs<kMxfp4, kBf16> : FloatCodePairs<kBf16, 2, 1> {
  static DEVICE_FUNCTION u32 Pair(u32 word, int j, u32 /*zeros*/) {
    const int shift = j % 2 * 4;
    const u32 codes = word >> j / 2 * 8 & Twice(0xF << shift);
    return codes * ((1U << 12 | 1U << kLowestBit) >> shift) & (kSigns | kMagnitudes);
  }
};
