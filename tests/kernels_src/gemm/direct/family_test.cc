// What can be known of the direct family without running it.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "tests/kernels_src/gemm/sm80/fixture.h"

namespace gemmtune {
namespace {

TEST(DirectFamily, LeavesWhatItCannotReadToOthers) {
  const auto candidates = [](const char* arch, const char* problem) {
    return DirectFamily().Candidates(OnTypical(arch, problem));
  };
  EXPECT_FALSE(candidates("sm_90", "shape=32x9x256").empty());
  EXPECT_TRUE(candidates("gfx942", "shape=32x9x256").empty());
  for (const char* problem :
       {"shape=33x64x256", "shape=8x7x256", "shape=8x64x264", "shape=8x64x192",
        "shape=8x64x256 layout=nn", "shape=8x64x256 layout=tt", "shape=8x64x256 dtype=f32",
        "shape=8x64x256 align=16,8,16", "shape=8x64x256 batch=65536",
        "op=fp8_rowwise shape=8x64x256", "op=mx_gemm shape=8x64x256"}) {
    EXPECT_TRUE(candidates("sm_90", problem).empty()) << problem;
  }
}

TEST(DirectFamily, LaunchesNoCtasForExpertsThatFewRowsCannotReach) {
  const Target target = OnTypical("sm_90", "op=grouped_stacked shape=8x64x256 groups=128");
  const Config config = DirectFamily().Candidates(target).at(0);
  const v1::Integer grid = DirectFamily().MakePlan(target, config).steps(0).launch().grid(0);
  EXPECT_EQ(grid.addend() + 8 / grid.divisor() * grid.multiplier(),
            8 * CeilDiv(64, config.at("block_n")));
}

RC_GTEST_PROP(DirectFamily, OffersOnlyWhatFitsTheDeviceAndTheShape, ()) {
  const NvidiaArch& arch = kNvidiaArchs.at(*rc::gen::inRange<size_t>(0, kNvidiaArchs.size()));
  const int m = *rc::gen::inRange(1, 33);
  const int n = *rc::gen::inRange(8, 16 << *rc::gen::inRange(0, 14));
  const int k = 64 * *rc::gen::inRange(4, 300);
  const Target target =
      OnTypical(fmt::format("sm_{}", arch.capability), fmt::format("shape={}x{}x{}", m, n, k));
  const std::vector<Config> configs = DirectFamily().Candidates(target);
  RC_ASSERT(!configs.empty());
  for (const Config& config : configs) {
    RC_ASSERT(config.at("block_m") >= m && config.at("block_n") <= n);
    RC_ASSERT(k % config.at("block_k") == 0 && k >= config.at("block_k") * config.at("warps"));
    const v1::Plan plan = DirectFamily().MakePlan(target, config);
    RC_ASSERT(plan.steps(0).launch().shared_bytes() <= target.device.shared_bytes());
    RC_ASSERT(plan.steps(0).launch().dependent() == (arch.capability >= 90));
  }
}

class DirectSource : public OnEachNvidiaArch {};
FOR_EACH_NVIDIA_ARCH(DirectSource);

TEST_P(DirectSource, CompilesWithoutSpills) {
  const Target target = On("shape=16x4096x4096");
  const Config config = DirectFamily().Candidates(target).at(0);
  ASSERT_OK_AND_ASSIGN(const v1::Resources resources,
                       Compile(DirectFamily().Sources(target, config).at(0)));
  EXPECT_EQ(resources.spill_bytes(), 0);
}

}  // namespace
}  // namespace gemmtune
