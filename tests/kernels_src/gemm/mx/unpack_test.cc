// The bit arithmetic that expands MX elements, run on the host.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace {

// PTX's prmt, with no selector that spreads a sign.
uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selectors >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return result;
}

uint32_t SelectBits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  return (ones & mask) | (zeros & ~mask);
}

}  // namespace

// They need the functions above.
#include "kernels_src/device/mx_unpack.cuh"
#include "kernels_src/gemm/sm90/device/packed_step.cuh"

namespace {

constexpr int kBlockPairs = kMxBlock / 2;
using Pairs = uint32_t[kBlockPairs];

// From the specification's parameters, and not from the code under test.
float ValueOf(uint32_t code, int exponent_bits, int mantissa_bits) {
  const int exponent = code >> mantissa_bits & ((1 << exponent_bits) - 1);
  const int significand = code % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const float magnitude =
      std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) != 0 ? -magnitude : magnitude;
}

// One half of mul.bf16x2.
float Times(float value, uint32_t factors, int half) {
  using Bf16 = Number<kBf16>;
  return Bf16::ToFloat(Bf16::FromFloat(value * Bf16::ToFloat(factors >> half * 16)));
}

// Tokens that are bf16 must come out in the same order, so they say which element is where.
template <int kType>
void ExpectEveryCodeAtEveryScale(int exponent_bits, int mantissa_bits) {
  using Format = Unpacker<kType>;
  Pairs indices;
  for (uint32_t pair = 0; pair < kBlockPairs; ++pair) indices[pair] = 0x10000 + pair * 0x20002;
  Pairs elements;
  Format::Reorder(indices, elements);

  constexpr uint32_t kCodes = 1U << Format::kBits;
  uint32_t seen = 0;
  for (uint32_t first = 0; first < kCodes; ++first) {
    const auto code_at = [&](int element) {
      return (first + element * 11 + element / 16) % kCodes;
    };
    uint32_t words[Format::kBlockWords] = {};
    for (int bit = 0; bit < kMxBlock * Format::kBits; ++bit) {
      words[bit / 32] |= (code_at(bit / Format::kBits) >> bit % Format::kBits & 1) << bit % 32;
    }
    Pairs pairs;
    Format::Spread(words, pairs);

    for (int i = 0; i < kMxBlock; ++i) {
      const int half = i % 2;
      const int element = elements[i / 2] >> half * 16 & 0xFFFF;
      ASSERT_EQ(element, Format::ElementAt(i / 2, half));
      seen |= 1U << element;
      const float value = ValueOf(code_at(element), exponent_bits, mantissa_bits);
      const float spread = Number<kBf16>::ToFloat(pairs[i / 2] >> half * 16);
      const auto in_two = [&](uint32_t scale) {
        return Times(Times(spread, Format::FirstFactor(scale), half), Format::SecondFactor(scale),
                     half);
      };
      ASSERT_TRUE(std::isnan(in_two(255)));
      for (uint32_t scale = 0; scale < 255; ++scale) {
        const uint32_t want = BitsOfFloat(std::ldexp(value, static_cast<int>(scale) - 127));
        ASSERT_EQ(BitsOfFloat(in_two(scale)), want) << value << " at scale " << scale;
        if (scale > Format::kLargestInOneFactor) continue;
        ASSERT_EQ(BitsOfFloat(Times(spread, Format::OnlyFactor(scale), half)), want)
            << value << " at scale " << scale;
      }
    }
  }
  EXPECT_EQ(seen, 0xFFFFFFFF);
}

TEST(MxUnpacker, ExpandsEveryCodeAtEveryScaleExactly) {
  ExpectEveryCodeAtEveryScale<kMxfp4>(2, 1);
  ExpectEveryCodeAtEveryScale<kMxfp6E2m3>(2, 3);
  ExpectEveryCodeAtEveryScale<kMxfp6E3m2>(3, 2);
}

// Lane t of a row holds the pairs at 2t and at 2t + 8 of wgmma's 16 columns.
TEST(HopperPackedStep, LaysOutTokensInTheOrderThatLanesHoldWeights) {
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
