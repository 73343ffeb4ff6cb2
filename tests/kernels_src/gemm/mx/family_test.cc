// What can be known of the MX families without running them.
#include <rapidcheck/gtest.h>

#include "kernels_src/framework/nvidia_arch.h"
#include "ops/gemm_spec.h"
#include "tests/kernels_src/gemm/mx/problems.h"
#include "tests/kernels_src/gemm/sm80/fixture.h"

namespace gemmtune::mx {
namespace {

bool Runs(const Family& family, const char* arch, const std::string& problem) {
  const Target target = OnTypical(arch, problem);
  const std::vector<Config> configs = family.Candidates(target);
  return !configs.empty() && !family.Check(target, configs.front()).has_value();
}

TEST(MxFamilies, LeaveWhatTheyCannotReadToOthers) {
  for (const Family* family : kFamilies) {
    EXPECT_TRUE(Runs(*family, "sm_90", "op=mx_gemm shape=128x1x32"));
    EXPECT_FALSE(Runs(*family, "gfx942", "op=mx_gemm shape=8x64x256"));
    for (const char* problem : {"shape=8x64x256", "op=mx_gemm shape=1024x64x256",
                                "op=mx_gemm shape=8x64x256 align=16,4,16",
                                "op=mx_gemm shape=8x64x256 weight_only=1 align=2,16,16"}) {
      EXPECT_FALSE(Runs(*family, "sm_90", problem)) << family->name() << ": " << problem;
    }
  }
  // A row of an odd number of blocks of 24 bytes.
  const std::string narrow = "op=mx_gemm shape=8x64x96 dtype=mxfp6_e2m3";
  EXPECT_TRUE(Runs(MxStreamFamily(), "sm_90", narrow));
  EXPECT_FALSE(Runs(MxWgmmaFamily(), "sm_90", narrow));
  EXPECT_FALSE(Runs(MxWgmmaFamily(), "sm_100", "op=mx_gemm shape=8x64x256"));
}

Target AnyMxTarget(const std::string& arch) {
  return OnTypical(arch,
                   fmt::format("op=mx_gemm shape={}x{}x{} dtype={} weight_only={}",
                               *rc::gen::inRange(1, 2 << *rc::gen::inRange(0, 7)),
                               *rc::gen::inRange(1, 16 << *rc::gen::inRange(0, 14)),
                               64 * *rc::gen::inRange(1, 2 << *rc::gen::inRange(0, 10)),
                               *rc::gen::element("mxfp4", "mxfp6_e2m3"), *rc::gen::inRange(0, 2)));
}

void AssertOneLaunchThatFits(const Target& target, const v1::Plan& plan) {
  RC_ASSERT(plan.steps_size() == 1 && !plan.has_workspace_bytes());
  RC_ASSERT(plan.steps(0).launch().shared_bytes() <= target.device.shared_bytes());
}

// The arguments that end a launch's, which are constants.
int64_t FromEnd(const v1::Launch& launch, int index) {
  return launch.arguments(launch.arguments_size() - index).integer().addend();
}

RC_GTEST_PROP(MxStreamFamily, DealsEveryRowToATeamWithRoomForIt, ()) {
  const NvidiaArch& arch = kNvidiaArchs.at(*rc::gen::inRange<size_t>(0, kNvidiaArchs.size()));
  const Target target = AnyMxTarget(fmt::format("sm_{}", arch.capability));
  const std::vector<Config> configs = MxStreamFamily().Candidates(target);
  RC_ASSERT(!configs.empty());
  for (const Config& config : configs) {
    const v1::Plan plan = MxStreamFamily().MakePlan(target, config);
    AssertOneLaunchThatFits(target, plan);
    const v1::Launch& launch = plan.steps(0).launch();
    const int64_t teams = launch.grid(0).addend() * launch.block(0) / 32 / config.at("split_k");
    const int64_t rows = FromEnd(launch, 4);
    const int64_t longer_teams = FromEnd(launch, 3);
    RC_ASSERT(teams * rows + longer_teams == GemmSpec::Of(target.problem)->n);
    RC_ASSERT(rows + (longer_teams > 0 ? 1 : 0) <= config.at("warp_n"));
  }
}

RC_GTEST_PROP(MxWgmmaFamily, HasPhasesThatItsWarpsCanExpandAndTakeInTurn, ()) {
  const Target target = AnyMxTarget("sm_90");
  const std::vector<Config> configs = MxWgmmaFamily().Candidates(target);
  RC_ASSERT(!configs.empty());
  for (const Config& config : configs) {
    const v1::Plan plan = MxWgmmaFamily().MakePlan(target, config);
    AssertOneLaunchThatFits(target, plan);
    const int64_t turns = FromEnd(plan.steps(0).launch(), 6);
    const int64_t block_steps = FromEnd(plan.steps(0).launch(), 4);
    const int64_t phase_steps = FromEnd(plan.steps(0).launch(), 3);
    RC_ASSERT(block_steps * config.at("split_k") * 256 >= GemmSpec::Of(target.problem)->k);
    RC_ASSERT(phase_steps > 0 && (phase_steps == block_steps || phase_steps % turns == 0));
    RC_ASSERT(phase_steps * config.at("block_m") / 8 <= 2 * int64_t{config.at("warps")});
  }
}

class MxSources : public OnEachNvidiaArch {};
FOR_EACH_NVIDIA_ARCH(MxSources);
INSTANTIATE_TEST_SUITE_P(Hopper, MxSources, testing::Values("sm_90"));

TEST_P(MxSources, CompileWithNoLostPerformance) {
  const Target target = On("op=mx_gemm shape=8x4096x4096");
  for (const Family* family : kFamilies) {
    if (family == &MxWgmmaFamily() && GetParam() != "sm_90") continue;
    const Config config = family->Candidates(target).at(0);
    ASSERT_OK_AND_ASSIGN(const v1::Resources resources,
                         Compile(family->Sources(target, config).at(0)));
    EXPECT_EQ(resources.spill_bytes(), 0);
    EXPECT_THAT(resources.notes(), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace gemmtune::mx
