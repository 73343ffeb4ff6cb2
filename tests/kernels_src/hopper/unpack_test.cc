// The bit arithmetic that expands MX elements, run on the host.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <set>

namespace {

// PTX's prmt, with no selector that spreads a sign.
uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selectors >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return result;
}

}  // namespace

// It needs the function above.
#include "kernels_src/hopper/device/unpack.cuh"

namespace {

// From the specification's parameters, and not from the code under test.
double ValueOf(uint32_t code, int exponent_bits, int mantissa_bits) {
  const int exponent = code >> mantissa_bits & ((1 << exponent_bits) - 1);
  const int significand = code % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double magnitude = std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) != 0 ? -magnitude : magnitude;
}

// One half of mul.bf16x2.
float Times(float value, uint32_t factors, int half) {
  using Bf16 = Number<kBf16>;
  return Bf16::ToFloat(Bf16::FromFloat(value * Bf16::ToFloat(factors >> half * 16)));
}

template <int kType>
void ExpectEveryCodeAtEveryScale(int exponent_bits, int mantissa_bits) {
  using Format = Unpacker<kType>;
  constexpr uint32_t kCodes = 1U << Format::kBits;
  for (uint32_t first = 0; first < kCodes; ++first) {
    const auto code_at = [&](int element) { return (first + element * 11) % kCodes; };
    uint32_t words[Format::kGroupWords] = {};
    for (int bit = 0; bit < kGroupElements * Format::kBits; ++bit) {
      words[bit / 32] |= (code_at(bit / Format::kBits) >> bit % Format::kBits & 1) << bit % 32;
    }
    Pairs pairs;
    Format::Spread(words, pairs);

    for (uint32_t scale = 0; scale < 256; ++scale) {
      for (int i = 0; i < kGroupElements; ++i) {
        const int half = i % 2;
        float got = Number<kBf16>::ToFloat(pairs[i / 2] >> half * 16);
        got = Times(got, Format::FirstFactor(scale), half);
        const float twice = Times(got, Format::SecondFactor(scale), half);
        if (scale == 255) {
          ASSERT_TRUE(std::isnan(twice));
          continue;
        }
        const uint32_t code = code_at(Format::ElementAt(i / 2, half));
        const float want =
            std::ldexp(static_cast<float>(ValueOf(code, exponent_bits, mantissa_bits)),
                       static_cast<int>(scale) - 127);
        ASSERT_EQ(BitsOfFloat(twice), BitsOfFloat(want)) << "code " << code << ", scale " << scale;
        if (scale > Format::kLargestInOneFactor) continue;
        ASSERT_EQ(BitsOfFloat(got), BitsOfFloat(want)) << "code " << code << ", scale " << scale;
      }
    }
  }
}

TEST(HopperUnpacker, ExpandsEveryCodeAtEveryScaleExactly) {
  ExpectEveryCodeAtEveryScale<kMxfp4>(2, 1);
  ExpectEveryCodeAtEveryScale<kMxfp6E2m3>(2, 3);
  ExpectEveryCodeAtEveryScale<kMxfp6E3m2>(3, 2);
}

TEST(HopperUnpacker, PutsEachElementInOnePair) {
  std::set<int> of_four_bits;
  std::set<int> of_six_bits;
  for (int i = 0; i < kGroupElements; ++i) {
    of_four_bits.insert(Unpacker<kMxfp4>::ElementAt(i / 2, i % 2));
    of_six_bits.insert(Unpacker<kMxfp6E2m3>::ElementAt(i / 2, i % 2));
  }
  EXPECT_EQ(of_four_bits.size(), kGroupElements);
  EXPECT_EQ(of_four_bits, of_six_bits);
}

// Of wgmma's 16 columns, lane t of a row holds the pairs at 2t and at 2t + 8.
TEST(HopperUnpacker, LaysOutTokensInTheOrderThatLanesHoldWeights) {
  for (uint32_t group = 0; group < 48; ++group) {
    const uint32_t step = group / 16;
    const uint32_t lane = group % 16 / 4;
    for (int pair = 0; pair < kGroupPairs; ++pair) {
      const PairPlace place(group, pair);
      EXPECT_EQ(place.box, step * 4 + group % 4);
      EXPECT_EQ(place.word * 2, pair / 2 * 16 + pair % 2 * 8 + 2 * lane);
    }
  }
}

}  // namespace
