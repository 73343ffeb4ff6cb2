// Prepacked weights on the emulator: in registers, and through each lowering.
#include "tests/emulator/fixture.h"

namespace gemmtune {
namespace {

TEST(EmulatedMixedInput, DequantizesEachFormatForBothTypesOfToken) {
  for (const char* weights : {"fp8_tensor", "fp8_block dtype=f16 bias=1", "int8", "int8 dtype=f16",
                              "int4", "int4 group_size=32", "int4_zero group_size=64 dtype=f16",
                              "int4_zero group_size=600 scale_dtype=f16", "mxfp4",
                              "mxfp4 dtype=f16", "nvfp4", "nvfp4 dtype=f16"}) {
    EXPECT_OK(
        EmulateFamily("sm_86", "mixed_mma", fmt::format("shape=11x150x600 weights={}", weights)));
  }
}

TEST(EmulatedMixedInput, IsRightAtEveryEdge) {
  EXPECT_OK(EmulateFamily("sm_100", "mixed_mma", "shape=40x20x2048 weights=int4 bias=1",
                          {{"split_k", 2}}));
  EXPECT_OK(EmulateFamily("sm_100", "mixed_mma", "shape=70x33x301 weights=fp8_row align=2,16,2"));
  EXPECT_OK(EmulateFamily("sm_100", "mixed_mma",
                          "op=grouped_stacked groups=5 shape=30x70x330 weights=int4 act_order=1"));
}

TEST(EmulatedLowering, DequantizesPrepackedWeights) {
  EXPECT_OK(EmulateFamily("sm_86", "ampere_mma",
                          "shape=11x150x300 weights=int4_zero dtype=f16 act_order=1"));
  // The device's own E4M3 is another there.
  EXPECT_OK(EmulateFamily("gfx942", "amd_matrix",
                          "op=grouped_stacked groups=3 shape=11x150x300 weights=fp8_block"));
  EXPECT_OK(
      EmulateFamily("gfx1100", "amd_matrix", "shape=11x70x300 weights=nvfp4 dtype=f16 bias=1"));
}

TEST(EmulatedLowering, QuantizesTokens) {
  EXPECT_OK(EmulateFamily("sm_89", "ampere_mma",
                          "shape=11x150x4400 weights=fp8_tensor quantize=1 bias=1"));
}

}  // namespace
}  // namespace gemmtune
