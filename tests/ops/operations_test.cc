// mx_gemm, index_shuffle and sum as problems, and the number formats that come with them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "kernels_src/device/mx.cuh"
#include "ops/key.h"
#include "ops/sum.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;

static_assert(kMxfp4 == v1::DATA_TYPE_MXFP4 && kMxfp6E2m3 == v1::DATA_TYPE_MXFP6_E2M3);
static_assert(kMxfp6E3m2 == v1::DATA_TYPE_MXFP6_E3M2);
static_assert(kInt32 == v1::DATA_TYPE_INT32 && kE8m0 == v1::DATA_TYPE_E8M0);

// It follows the definition of a format with no special codes.
double ValueOf(uint32_t code, int exponent_bits, int mantissa_bits, int bias) {
  const int exponent = static_cast<int>(code >> mantissa_bits) % (1 << exponent_bits);
  const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
  const double magnitude = std::ldexp(fraction + (exponent > 0), std::max(exponent, 1) - bias);
  return code >> (exponent_bits + mantissa_bits) != 0 ? -magnitude : magnitude;
}

template <typename Element>
void ExpectEveryCode(int exponent_bits, int mantissa_bits, int bias, float largest) {
  for (uint32_t code = 0; code < 2 * Element::kSign; ++code) {
    EXPECT_EQ(Element::ToFloat(code), ValueOf(code, exponent_bits, mantissa_bits, bias)) << code;
  }
  EXPECT_EQ(Element::ToFloat(Element::kSign - 1), largest);
}

TEST(MxFormats, EveryCodeHasItsValue) {
  ExpectEveryCode<Mx<kMxfp4>>(2, 1, 1, 6);
  ExpectEveryCode<Mx<kMxfp6E2m3>>(2, 3, 1, 7.5);
  ExpectEveryCode<Mx<kMxfp6E3m2>>(3, 2, 3, 28);
  for (int code = 0; code < 255; ++code) {
    EXPECT_EQ(Number<kE8m0>::ToFloat(code), std::ldexp(1.0, code - 127));
  }
  EXPECT_TRUE(std::isnan(Number<kE8m0>::ToFloat(255)));
}

TEST(MxFormats, CodesArePackedFromTheLowestBit) {
  const std::array<uint8_t, 3> bytes = {0x81, 0x30, 0xFC};
  std::vector<uint32_t> nibbles(6);
  std::vector<uint32_t> sextets(4);
  for (int i = 0; i < 6; ++i) nibbles[i] = Mx<kMxfp4>::CodeAt(bytes.data(), i);
  for (int i = 0; i < 4; ++i) sextets[i] = Mx<kMxfp6E2m3>::CodeAt(bytes.data(), i);
  EXPECT_THAT(nibbles, testing::ElementsAre(1, 8, 0, 3, 12, 15));
  EXPECT_THAT(sextets, testing::ElementsAre(1, 2, 3, 63));
}

TEST(Fnuz, EveryCodeHasItsValueAndIsRoundedTo) {
  using Fnuz = Number<kE4m3Fnuz>;
  for (uint32_t code = 0; code < 256; ++code) {
    if (code == 0x80) continue;
    EXPECT_EQ(Fnuz::ToFloat(code), ValueOf(code, 4, 3, 8)) << code;
    EXPECT_EQ(Fnuz::FromFloat(Fnuz::ToFloat(code)), code);
    if (code >= 0x7F) continue;
    EXPECT_EQ(Fnuz::FromFloat((Fnuz::ToFloat(code) + Fnuz::ToFloat(code + 1)) / 2),
              code + code % 2);
  }
  EXPECT_TRUE(std::isnan(Fnuz::ToFloat(0x80)));
  EXPECT_EQ(Fnuz::FromFloat(NAN), 0x80);
  EXPECT_EQ(Fnuz::FromFloat(-1e-9F), 0);
  EXPECT_EQ(Fnuz::ToFloat(Fnuz::FromFloat(-INFINITY)), -240);
}

TEST(Sum, EqualReductionsAreOneProblem) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"shape=32x64x56x56 dims=0,2,3", "32x64x3136 f32 dims=0,2"},
      {"shape=32x64x56x56 dims=-1,-4,2", "32x64x3136 f32 dims=0,2"},
      {"shape=4x5x6 dims=2,1,0", "120 f32"},
      {"shape=4x1x6 dims=0,2", "24 f32"},
      {"shape=1x4x6 dims=0,2", "4x6 f32 dims=1"},
      {"shape=4x1x6 dims=1", "24x1 f32 dims=1"},
      {"shape=1x1 dims=1", "1 f32"},
      {"shape=2x3x4x5x6 dims=1,3", "2x3x4x5x6 f32 dims=1,3"},
      {"shape=65536x65536", "4294967296 f32"},
  };
  for (const auto& [text, merged] : cases) {
    EXPECT_EQ(Describe(ProblemOf("op=sum " + text)), "sum " + merged) << text;
  }
}

TEST(Sum, ItsFirstExtentIsItsRowCountWhateverTheSizes) {
  const auto series = [](const char* text) { return SeriesKey("any", ProblemOf(text), {}); };
  EXPECT_EQ(series("op=sum shape=1000"), series("op=sum shape=7x143"));
  EXPECT_EQ(series("op=sum shape=3x7 dims=0"), series("op=sum shape=4x7 dims=0"));
  EXPECT_NE(series("op=sum shape=3x7 dims=0"), series("op=sum shape=3x7 dims=1"));

  const Reduction sum = *Reduction::Of(WithRows(ProblemOf("op=sum shape=2x3x4 dims=1"), 1));
  EXPECT_EQ(sum.Terms(), 3);
  EXPECT_EQ(sum.Results(), 4);
}

TEST(MxGemm, RowsArePackedAndAlignedAsTheirBytesAllow) {
  const v1::Problem problem = ProblemOf("op=mx_gemm shape=2x4x96 dtype=mxfp6_e3m2 weight_only=1");
  EXPECT_EQ(OperandBytes(problem), 2 * 192 + 4 * 72 + 2 * 8 + 4 * 3);
  EXPECT_EQ(problem.align().a(), 16);
  EXPECT_EQ(problem.align().b(), 8);
  EXPECT_EQ(problem.out_dtype(), v1::DATA_TYPE_F16);
}

TEST(Operations, BadProblemsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"op=mx_gemm shape=8x8x48", "K is 48, but must be a multiple of 32"},
      {"op=mx_gemm shape=8x8x32 dtype=bf16", "takes mxfp4, mxfp6_e2m3 or mxfp6_e3m2, not bf16"},
      {"op=mx_gemm shape=8x8x32 out_dtype=f32", "gives f16 or bf16"},
      {"op=mx_gemm shape=8x8x32 layout=nn", "layout does not apply to mx_gemm"},
      {"op=mx_gemm shape=8x8x32 weight_only=1 align=1,1,2", "alignment of a is 1"},
      {"op=index_shuffle shape=8x8x8", "takes TxE"},
      {"op=index_shuffle shape=8x1025", "E is 1025"},
      {"op=index_shuffle shape=8x64 top_k=17", "from 1 to 16"},
      {"op=index_shuffle shape=8x4 top_k=5", "with 4 experts it must be from 1 to 4"},
      {"op=index_shuffle shape=1073741824x4 top_k=2", "more than 1073741824 picks"},
      {"op=index_shuffle shape=8x4 dtype=f16", "takes bf16 or f32, not f16"},
      {"op=sum shape=2x2x2x2x2x2", "has 6 extents"},
      {"op=sum shape=2x0", "at least 1"},
      {"op=sum shape=4294967296x4294967296", "no device holds"},
      {"op=sum shape=2x3 dims=2", "dims has 2, which is out of range"},
      {"op=sum shape=2x3 dims=-3", "dims has -3, which is out of range"},
      {"op=sum shape=2x3 dims=1,-1", "dimension 1 is repeated"},
      {"op=sum shape=2x3 dims=,", "lists nothing"},
      {"op=sum shape=2x3 dtype=bf16 out_dtype=f32", "gives its own type"},
      {"shape=2x3x4 dims=1", "dims does not apply to gemm"},
  };
  for (const auto& [text, words] : cases) {
    const Status status = ParseProblem(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(MessageOf(status), HasSubstr(words)) << text;
  }
}

}  // namespace
}  // namespace gemmtune
