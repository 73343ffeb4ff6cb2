// What only a GPU can get wrong.
#include "tests/server/tuning/dependent_family.h"
#include "tests/server/tuning/fixture.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;

class OnAGpu : public TunerTest {
 protected:
  void SetUp() override {
    if (Start({})->devices().devices(0).arch() != "sm_90") GTEST_SKIP() << "no Hopper GPU";
  }

  std::vector<std::string> StatusesOf(const std::vector<int>& mistakes,
                                      const std::string& problem) {
    const DependentFamily family(mistakes);
    v1::TuneRequest request = Request(problem, "cuda:0");
    request.mutable_effort()->set_trial_timeout_seconds(1);
    const StatusOr<v1::TuneResult> result = Tune(*Start({&family}), request);
    EXPECT_OK(result);
    return Statuses(result.value_or(v1::TuneResult()));
  }
};

TEST_F(OnAGpu, CatchesAMissingWaitForTheKernelBefore) {
  const std::vector<int> mistakes = {DependentFamily::kNone, DependentFamily::kNeverWaits,
                                     DependentFamily::kReadsWeightsEarly};
  EXPECT_THAT(StatusesOf(mistakes, "shape=8x64x1 dtype=f32"),
              ElementsAre("timed", "wrong_result", "wrong_result"));
  EXPECT_THAT(StatusesOf(mistakes, "shape=8x64x1 dtype=f32 constant_weights=1"),
              ElementsAre("timed", "wrong_result", "timed"));
}

TEST_F(OnAGpu, SurvivesAFaultAndAHang) {
  EXPECT_THAT(
      StatusesOf({DependentFamily::kFaults, DependentFamily::kHangs, DependentFamily::kNone},
                 "shape=8x64x1 dtype=f32"),
      ElementsAre("crashed", "timed_out", "timed"));
}

}  // namespace
}  // namespace gemmtune
