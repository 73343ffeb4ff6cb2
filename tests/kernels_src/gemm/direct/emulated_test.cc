// The direct kernel on the emulator: tiles that overlap, warps with unequal turns, missing tokens.
#include "tests/emulator/fixture.h"

namespace gemmtune {
namespace {

TEST(EmulatedDirect, IsRightAtEveryEdge) {
  EXPECT_OK(EmulateFirst("sm_100", "shape=13x37x1408 bias=1 batch=2",
                         {{"block_n", 16}, {"block_k", 128}, {"early", 1}}));
  EXPECT_OK(EmulateFirst("sm_100", "shape=3x9x320 dtype=f16 out_dtype=f32 constant_weights=1",
                         {{"block_n", 8}, {"early", 0}}));
}

TEST(EmulatedDirect, IsRightForStackedGroups) {
  EXPECT_OK(EmulateFamily("sm_100", "direct_mma", "op=grouped_stacked shape=30x37x256 groups=4"));
}

}  // namespace
}  // namespace gemmtune
