// Quantized weights as problems, and their packing.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "ops/gemm_spec.h"
#include "ops/key.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

std::string KeyOfText(const std::string& text) { return SeriesKey("sm_90", ProblemOf(text), {}); }

TEST(WeightFormats, EqualProblemsShareAKey) {
  EXPECT_EQ(KeyOfText("op=linear shape=1x8x256 weights=bf16 quantize=1"),
            KeyOfText("shape=1x8x256"));
  EXPECT_EQ(KeyOfText("shape=1x8x256 weights=f16"), KeyOfText("shape=1x8x256 dtype=f16"));
  EXPECT_EQ(
      KeyOfText("shape=1x8x256 weights=int4 quantize=1"),
      KeyOfText("shape=1x8x256 weights=int4 group_size=128 scale_dtype=bf16 packing=fragments_v1"));
  EXPECT_NE(KeyOfText("shape=1x8x256 weights=int8 quantize=1"),
            KeyOfText("shape=1x8x256 weights=int8"));
  EXPECT_EQ(ProblemOf("shape=1x8x256 weights=nvfp4").packing(), v1::WEIGHT_PACKING_FRAGMENTS_V1);
  EXPECT_EQ(Describe(ProblemOf("shape=1x8x256 weights=int4 group_size=64")),
            "gemm 1x8x256 bf16 weights=int4 group_size=64");
}

TEST(WeightFormats, BadFieldsAreNamed) {
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"weights=int3", "not one of fp8_tensor"},
           {"weights=int4 group_size=48",
            "group_size is 48, but must be 32, 64, 128 or K, which is 256"},
           {"weights=int4 scale_dtype=f32", "scale_dtype is f32"},
           {"weights=int4 shape=1x8x255", "K is 255, but must be even"},
           {"weights=mxfp4 group_size=32", "group_size applies only where weights is int4"},
           {"act_order=1", "act_order applies only where weights is int4"},
           {"weights=int8 dtype=f32", "int8 weights take tokens of bf16 or f16"},
           {"weights=int8 out_dtype=f32", "the result has the tokens' type"},
           {"weights=int8 layout=nn", "only the layout nt"},
           {"weights=int8 align=16,8,16", "packed weights must be aligned to 16"},
           {"weights=bf16 dtype=f16", "plain weights have the tokens' type"},
           {"weights=int8 op=fp8_rowwise", "weights does not apply to fp8_rowwise"}}) {
    EXPECT_THAT(MessageOf(ParseProblem("shape=1x8x256 " + text).status()),
                testing::HasSubstr(words));
  }
}

TEST(Packing, HoldsNoMoreThanTheCheckpointsBytes) {
  const auto bytes = [](const std::string& text) {
    return GemmSpec::Of(ProblemOf("shape=1x4096x4096 weights=" + text))->Packing().bytes;
  };
  constexpr int64_t kWeights = int64_t{4096} * 4096;
  EXPECT_EQ(bytes("fp8_tensor"), kWeights + 128);
  EXPECT_EQ(bytes("fp8_block"), kWeights + kWeights / 128 / 128 * 4);
  EXPECT_EQ(bytes("int4_zero"), kWeights / 2 + kWeights / 128 * 3);
  EXPECT_EQ(bytes("nvfp4"), kWeights / 2 + kWeights / 16 + 128);
}

// A stored packing never changes, so these bytes must not.
TEST(Packing, GivesEachLaneItsFragments) {
  const GemmSpec spec = *GemmSpec::Of(ProblemOf("shape=1x1x70 weights=int8"));
  std::vector<uint8_t> codes(70);
  std::iota(codes.begin(), codes.end(), 1);
  const float scale = 2;
  std::vector<uint8_t> packed(spec.Packing().bytes);
  ASSERT_TRUE(Pack({spec.b, 1, 70, reinterpret_cast<const std::byte*>(codes.data()),
                    reinterpret_cast<const std::byte*>(&scale)},
                   reinterpret_cast<std::byte*>(packed.data()))
                  .ok());
  const auto from = [&](int first, int count) {
    return std::vector(&packed[first], &packed[first + count]);
  };
  EXPECT_THAT(from(0, 20), testing::ElementsAre(1, 9, 2, 10, 17, 25, 18, 26, 33, 41, 34, 42, 49, 57,
                                                50, 58, 3, 11, 4, 12));
  EXPECT_THAT(from(64, 5), testing::ElementsAre(65, 0, 66, 0, 0));
  EXPECT_THAT(from(128, 5), testing::ElementsAre(0, 0, 0, 0x40, 0));
}

}  // namespace
}  // namespace gemmtune
