// Floating-point formats, worked out from their definitions and sharing nothing with the kernels.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace wave {

struct Format {
  // The codes that are no numbers.
  enum class Specials { kIeee, kAllOnes, kNegativeZero, kNone };

  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::kIeee;

  bool operator==(const Format&) const = default;

  int bits() const { return 1 + exponent_bits + mantissa_bits; }
  uint32_t sign() const { return 1U << (bits() - 1); }

  double ValueOf(uint32_t code) const {
    if (specials == Specials::kNegativeZero && code == sign()) return NAN;
    if (code >= sign()) return -ValueOf(code - sign());
    if (specials == Specials::kAllOnes && code == sign() - 1) return NAN;
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
    if (specials == Specials::kIeee && exponent == (1 << exponent_bits) - 1) {
      return fraction == 0 ? INFINITY : NAN;
    }
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};

constexpr Format kF32 = {8, 23, 127};
constexpr Format kBf16 = {8, 7, 127};
constexpr Format kF16 = {5, 10, 15};
constexpr Format kE5m2 = {5, 2, 15};
constexpr Format kE4m3 = {4, 3, 7, Format::Specials::kAllOnes};
constexpr Format kE4m3Fnuz = {4, 3, 8, Format::Specials::kNegativeZero};
constexpr Format kE2m3 = {2, 3, 1, Format::Specials::kNone};
constexpr Format kE3m2 = {3, 2, 3, Format::Specials::kNone};
constexpr Format kE2m1 = {2, 1, 1, Format::Specials::kNone};

inline double ValueOfE8m0(uint8_t code) { return code == 0xFF ? NAN : std::ldexp(1, code - 127); }

// Element `index` of an array of `bits`-bit codes that are packed with the low bits first.
inline uint32_t CodeAt(const void* array, int64_t index, int bits) {
  const auto* const bytes = static_cast<const uint8_t*>(array) + index * bits / 8;
  const int shift = static_cast<int>(index * bits % 8);
  uint64_t word = 0;
  for (int i = 0; 8 * i < shift + bits; ++i) word |= uint64_t{bytes[i]} << (8 * i);
  return word >> shift & ((uint64_t{1} << bits) - 1);
}

}  // namespace wave
