#include "kernels_src/families.h"
#include "kernels_src/gemm/simt/variant.h"
#include "tests/server/tuning/fixture.h"

namespace gemmtune {
namespace {

using testing::IsEmpty;

Target F32On(std::string_view arch, const std::string& problem) {
  return {TypicalDevice(arch).value(), ProblemOf("dtype=f32 " + problem)};
}

f32::Variant DefaultOf(const Target& target) { return {target, f32::ListChoices(target).at(0)}; }

TEST(F32Family, ServesOnlyF32ProductsWhereThereAreNoMatrixInstructionsForThem) {
  EXPECT_THAT(F32Family().Candidates(F32On("gfx942", "shape=8x8x8")), IsEmpty());
  for (const char* problem : {"shape=8x8x8 out_dtype=f32", "op=sum shape=8x8x8 dtype=f32"}) {
    EXPECT_THAT(F32Family().Candidates({*TypicalDevice("sm_90"), ProblemOf(problem)}), IsEmpty());
  }
}

void ExpectSound(const Target& target, const Config& config) {
  SCOPED_TRACE(target.problem.ShortDebugString() + testing::PrintToString(config));
  ASSERT_EQ(F32Family().Check(target, config), std::nullopt);
  const v1::Plan plan = F32Family().MakePlan(target, config);
  EXPECT_EQ(plan.steps_size(), F32Family().Sources(target, config).size());
  EXPECT_LE(plan.steps(0).launch().shared_bytes(), target.device.shared_bytes());
  EXPECT_EQ(plan.steps(0).launch().grid_size(), 1);

  const f32::Variant variant(target, f32::kParameters.From(config));
  EXPECT_EQ(CeilDiv(variant.spec.k, variant.SplitDepth()), variant.split_k) << "a part is empty";
}

TEST(F32Family, HasSoundCandidatesForAnyProblemOnAnyArchitecture) {
  for (const char* arch : {"sm_80", "sm_86", "sm_90", "sm_120", "gfx1100"}) {
    for (const char* problem :
         {"shape=1x1x1", "shape=16x4096x1024", "shape=4096x3x777 layout=nn", "shape=9x9x70001",
          "shape=40960x128256x64 layout=tt", "shape=2x3x5 batch=70000 layout=tn"}) {
      const Target target = F32On(arch, problem);
      const std::vector<Config> configs = F32Family().Candidates(target);
      EXPECT_FALSE(configs.empty()) << arch << " " << problem;
      for (const Config& config : configs) ExpectSound(target, config);
    }
  }
}

TEST(F32Family, SplitsALongKUntilMostMultiprocessorsHaveWork) {
  const Target target = F32On("sm_90", "shape=24x24x1000000 layout=tn");
  EXPECT_GT(DefaultOf(target).Blocks(), target.device.multiprocessors() * 3 / 4);
}

// Whole tiles would be a few more than a multiple of the multiprocessors.
TEST(F32Family, SplitsKToEvenOutTheLastWave) {
  const Target target = F32On("sm_90", "shape=1536x1536x8192");
  const int64_t blocks = DefaultOf(target).Blocks();
  EXPECT_GT(blocks, 0.95 * RoundUp(blocks, target.device.multiprocessors()));
}

TEST(F32Family, SplitsTheTilesWithTheLongestStepsOnlyAlongALongK) {
  const auto splits_long_steps = [](const std::string& shape) {
    return std::ranges::any_of(
        f32::ListChoices(F32On("sm_90", "shape=" + shape)),
        [](const f32::Choices& c) { return c.block_k / c.slices >= 32 && c.split_k > 1; });
  };
  EXPECT_FALSE(splits_long_steps("1000x1100x900"));
  EXPECT_TRUE(splits_long_steps("512x512x16384"));
}

TEST(F32Family, BinariesDoNotDependOnTheShape) {
  const Target target = F32On("sm_90", "shape=1024x1024x1024");
  const Config config = F32Family().Candidates(target).at(0);
  EXPECT_EQ(F32Family().Sources(target, config),
            F32Family().Sources(F32On("sm_90", "shape=3x501x72 batch=2 bias=1"), config));
}

class F32Compiles : public TunerTest, public testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(Architectures, F32Compiles,
                         testing::Values("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120",
                                         "gfx1201"),
                         [](const auto& test) { return test.param; });

TEST_P(F32Compiles, TheDefaultWithoutSpilling) {
  const Target target = F32On(GetParam(), "shape=4096x4096x4096 layout=nn");
  v1::CompileRequest request;
  *request.mutable_problem() = target.problem;
  request.set_arch(GetParam());
  for (const auto& [name, value] : f32::kParameters.ToConfig(DefaultOf(target))) {
    v1::Restriction& restriction = *request.mutable_scope()->add_restrictions();
    restriction.set_name(name);
    restriction.add_values(value);
  }
  ASSERT_OK_AND_ASSIGN(const v1::CompileResult result,
                       Start({&F32Family()})->Compile(request, {}, nullptr));
  ASSERT_EQ(result.trials_size(), 1);
  ASSERT_EQ(result.trials(0).status(), v1::TRIAL_STATUS_COMPILED) << result.trials(0).reason();
  EXPECT_EQ(result.trials(0).resources().spill_bytes(), 0);
}

}  // namespace
}  // namespace gemmtune
