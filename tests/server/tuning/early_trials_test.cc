#include "server/tuning/early_trials.h"

#include <deque>
#include <vector>

#include "tests/support/matchers.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class EarlyTrials : public testing::Test {
 protected:
  Candidate& Tried(double first_micros, std::optional<double> micros_now) {
    Candidate& candidate = candidates_.emplace_back();
    candidate.first_micros = first_micros;
    candidate.trial.set_time_us(first_micros);
    candidate.trial.set_status(v1::TRIAL_STATUS_TIMED);
    tried_.push_back(&candidate);
    micros_now_.push_back(micros_now);
    return candidate;
  }

  // Returns the places of those that are timed again.
  std::vector<int> Retime() {
    std::vector<int> places;
    EXPECT_OK(RetimeEarlyTrials(tried_, /*reach=*/1.05, [&](Candidate& candidate) {
      places.push_back(static_cast<int>(std::ranges::find(tried_, &candidate) - tried_.begin()));
      return micros_now_[places.back()];
    }));
    return places;
  }

  std::vector<double> Times() const {
    std::vector<double> times;
    for (const Candidate& candidate : candidates_) {
      EXPECT_EQ(candidate.first_micros, candidate.trial.time_us());
      times.push_back(candidate.first_micros);
    }
    return times;
  }

  std::deque<Candidate> candidates_;
  std::vector<Candidate*> tried_;
  std::vector<std::optional<double>> micros_now_;
};

// These are like an H200's times for 650x8192x2048, just after a far larger GEMM.
TEST_F(EarlyTrials, GetNewTimesUntilOneHasNotDrifted) {
  Tried(38.2, 34.3);
  Tried(35.6, 31.9);
  Tried(35.5, 32.5);
  Tried(33.5, 33.4);
  Tried(33.0, 30.0);
  EXPECT_THAT(Retime(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Times(), ElementsAre(34.3, 31.9, 32.5, 33.5, 33.0));
}

TEST_F(EarlyTrials, CostOneSampleOnASteadyOrAWarmingDevice) {
  Tried(30, 33);
  Tried(29, 32);
  EXPECT_THAT(Retime(), ElementsAre(0));
  EXPECT_THAT(Times(), ElementsAre(30, 29));
}

TEST_F(EarlyTrials, ArePassedOverIfTheyCannotReachTheFinals) {
  Tried(60, 54);
  Tried(10, 10).Close(v1::TRIAL_STATUS_WRONG_RESULT, "it is wrong");
  Tried(33, 30);
  Tried(38, 35);
  Tried(31, 31);
  EXPECT_THAT(Retime(), ElementsAre(2, 4));
}

TEST_F(EarlyTrials, AreNotRepeatedIfALaunchIsLong) {
  Tried(12'000, 11'000);
  EXPECT_THAT(Retime(), IsEmpty());
}

TEST_F(EarlyTrials, GoOnPastOneThatCannotBeTimed) {
  Tried(33, std::nullopt);
  Tried(33, 30);
  EXPECT_THAT(Retime(), ElementsAre(0, 1));
  EXPECT_THAT(Times(), ElementsAre(33, 30));
}

// The winner's speed-up over it would otherwise be too high.
TEST_F(EarlyTrials, IncludeASlowBaselineThatMayNotWin) {
  Candidate& library = Tried(66, 60);
  library.may_win = false;
  library.is_baseline = library.safe_to_time = true;
  Tried(33, 30);
  EXPECT_THAT(Retime(), ElementsAre(0, 1));
  EXPECT_THAT(Times(), ElementsAre(60, 30));
}

}  // namespace
}  // namespace gemmtune
