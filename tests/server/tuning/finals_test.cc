#include "server/tuning/finals.h"

#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

void SetTime(Candidate& candidate, double micros) {
  candidate.trial.set_status(v1::TRIAL_STATUS_TIMED);
  candidate.trial.set_time_us(micros);
  candidate.first_micros = micros;
  candidate.safe_to_time = true;
}

std::vector<Candidate> TimedAt(const std::vector<double>& micros) {
  std::vector<Candidate> candidates(micros.size());
  for (size_t i = 0; i < micros.size(); ++i) SetTime(candidates[i], micros[i]);
  return candidates;
}

// Each sample is its candidate's first time, multiplied by `slowdown` of the sample's number.
void RunToTheEnd(Finals& finals, const std::function<double(int)>& slowdown) {
  int samples = 0;
  for (auto round = finals.NextRound(0); !round.empty(); round = finals.NextRound(0)) {
    for (Candidate* candidate : round)
      finals.Add(*candidate, candidate->first_micros * slowdown(samples++), 0);
  }
}

// The first times of those that take part, where the baselines come first in `micros`.
std::vector<double> FirstRound(Finals::Kind kind, const std::vector<double>& micros,
                               int baselines = 1) {
  std::vector<Candidate> candidates = TimedAt(micros);
  for (int i = 0; i < baselines; ++i) candidates[i].is_baseline = true;
  std::vector<double> finalists;
  for (const Candidate* candidate : Finals(candidates, 1.05, kind).NextRound(0))
    finalists.push_back(candidate->first_micros);
  return finalists;
}

TEST(Finals, OverturnALuckyFirstRoundAndMarkNoise) {
  std::vector<Candidate> candidates = TimedAt({50.0, 10.0, 11.0, 30.0});
  candidates[0].is_baseline = true;
  Finals finals(candidates, 1.15);
  std::set<const Candidate*> openers;
  int rounds = 0;
  for (auto round = finals.NextRound(0); !round.empty(); round = finals.NextRound(0), ++rounds) {
    ASSERT_EQ(round.size(), 3);
    openers.insert(round.front());
    finals.Add(candidates[0], 48, /*waited_micros=*/20);
    finals.Add(candidates[1], 12 + rounds, 0);
    finals.Add(candidates[2], 11, 0);
  }
  EXPECT_EQ(rounds, 5);
  EXPECT_EQ(openers.size(), 3);
  EXPECT_EQ(finals.Conclude(), &candidates[2]);
  EXPECT_EQ(candidates[1].trial.time_us(), 14);
  EXPECT_DOUBLE_EQ(candidates[1].trial.spread(), 2.0 / 14);
  EXPECT_EQ(finals.TimeOf(candidates[0]), 48);
  EXPECT_TRUE(finals.IsNoisy(candidates[0]));
  EXPECT_TRUE(finals.IsNoisy(candidates[1]));
  EXPECT_FALSE(finals.IsNoisy(candidates[2]));
}

TEST(Finals, LeaveOutWhatWasBehindBeforeTheDeviceSlowed) {
  // At its power limit, the device takes about 120 us for any of them.
  std::vector<Candidate> candidates = TimedAt({100.0, 103.0, 110.0});
  Finals finals(candidates, 1.05);
  for (auto round = finals.NextRound(0); !round.empty(); round = finals.NextRound(0)) {
    for (Candidate* candidate : round) finals.Add(*candidate, 223 - candidate->first_micros, 0);
  }
  EXPECT_EQ(finals.Conclude(), &candidates[1]);
  EXPECT_DOUBLE_EQ(candidates[2].trial.time_us(), 1.2 * 110);
}

TEST(Finals, SuitTheirKindToHowALaunchHeatsAGpu) {
  const auto kind = [](v1::Backend backend, const std::string& shape, double micros) {
    v1::Device device = TypicalDevice("sm_90").value();
    device.set_backend(backend);
    return Finals::KindFor({device, ProblemOf("shape=" + shape)}, micros);
  };
  EXPECT_EQ(kind(v1::BACKEND_CUDA, "4096x4096x4096", 180), Finals::kSustained);
  EXPECT_EQ(kind(v1::BACKEND_CPU, "512x1024x1024", 8000), Finals::kOrdinary);
  EXPECT_EQ(kind(v1::BACKEND_CUDA, "16x28672x8192", 105), Finals::kOrdinary);
  EXPECT_EQ(kind(v1::BACKEND_CUDA, "1024x1024x1024", 7), Finals::kAtFullSpeed);
  EXPECT_EQ(kind(v1::BACKEND_CUDA, "16384x16384x16384", 13'000), Finals::kOrdinary);
}

TEST(Finals, AreATieBreakInABriefSweepOfShortLaunchesOnAGpu) {
  const auto kind = [](v1::Backend backend, double micros) {
    v1::Device device = TypicalDevice("sm_90").value();
    device.set_backend(backend);
    return Finals::BriefKindFor({device, ProblemOf("shape=512x1024x1024")}, micros);
  };
  EXPECT_EQ(kind(v1::BACKEND_CUDA, 30), Finals::kTieBreak);
  EXPECT_EQ(kind(v1::BACKEND_CUDA, 180), Finals::kBrief);
  EXPECT_EQ(kind(v1::BACKEND_CPU, 30), Finals::kBrief);
}

TEST(Finals, LeaveOutABaselineThatIsFarBehindOnlyIfTheyAreBrief) {
  EXPECT_THAT(FirstRound(Finals::kOrdinary, {130, 100, 101}), UnorderedElementsAre(130, 100, 101));
  EXPECT_THAT(FirstRound(Finals::kBrief, {130, 100, 101}), UnorderedElementsAre(100, 101));
  EXPECT_THAT(FirstRound(Finals::kBrief, {104, 100, 101, 102, 103}),
              UnorderedElementsAre(104, 100, 101, 102));
}

TEST(Finals, BreakOnlyATieWithTheBaseline) {
  EXPECT_THAT(FirstRound(Finals::kTieBreak, {102, 100, 101}), UnorderedElementsAre(102, 100));
  EXPECT_THAT(FirstRound(Finals::kTieBreak, {100, 102, 101}), IsEmpty());
  EXPECT_THAT(FirstRound(Finals::kTieBreak, {104, 100, 101}), IsEmpty());
  EXPECT_THAT(FirstRound(Finals::kTieBreak, {102, 101, 100}, 2), UnorderedElementsAre(101, 100));
  EXPECT_THAT(FirstRound(Finals::kTieBreak, {101, 100}, 0), IsEmpty());
}

TEST(Finals, LetATieBreakOverturnOnlyACloseFirstRound) {
  for (const auto& [baseline_micros, winner] : {std::pair(10.2, 0), std::pair(10.4, 1)}) {
    std::vector<Candidate> candidates = TimedAt({baseline_micros, 10.0, 10.1});
    candidates[0].is_baseline = true;
    Finals finals(candidates, 1.05, Finals::kTieBreak);
    for (auto round = finals.NextRound(0); !round.empty(); round = finals.NextRound(0)) {
      for (Candidate* candidate : round)
        finals.Add(*candidate, candidate->is_baseline ? 10.2 : 10.5, 0);
    }
    EXPECT_EQ(finals.Conclude(), &candidates[winner]);
  }
}

TEST(Finals, DoubtABriefWinnerWhoseClustersLeaveSmsIdle) {
  const auto may_fade = [](const std::string& shape, double micros, std::array<int, 3> cluster) {
    Candidate winner;
    SetTime(winner, micros);
    winner.plan.add_steps()->mutable_launch();
    winner.plan.add_steps()->mutable_launch()->mutable_cluster()->Add(cluster.begin(),
                                                                      cluster.end());
    const Target target = {TypicalDevice("sm_90").value(), ProblemOf("shape=" + shape)};
    return Finals::MayFadeAtThePowerLimit(target, winner);
  };
  EXPECT_TRUE(may_fade("416x28672x4096", 136, {1, 8, 1}));
  EXPECT_TRUE(may_fade("416x28672x4096", 136, {1, 2, 2}));
  EXPECT_FALSE(may_fade("416x28672x4096", 136, {1, 2, 1}));
  EXPECT_FALSE(may_fade("16x28672x8192", 105, {1, 1, 4}));
}

TEST(Finals, WeighFullSpeedAndThePowerLimitAlikeWheneverTheClocksFall) {
  // The first leads at full speed, the third at the limit, and the second is nearly as good at
  // both.
  const std::vector full_speed = {100.0, 100.5, 104.0};
  const std::vector at_limit = {118.0, 112.5, 112.0};
  constexpr double kSampleSeconds = 0.0065;
  for (int fall = 0; fall < 16; ++fall) {
    SCOPED_TRACE(fall);
    std::vector<Candidate> candidates = TimedAt(full_speed);
    Finals finals(candidates, 1.05, Finals::kSustained);
    int samples = 0;
    for (auto round = finals.NextRound(0); !round.empty();
         round = finals.NextRound(samples * kSampleSeconds)) {
      for (Candidate* candidate : round) {
        const auto& times = samples++ < fall ? full_speed : at_limit;
        finals.Add(*candidate, times.at(candidate - candidates.data()), 0);
      }
    }
    EXPECT_EQ(finals.Conclude(), &candidates[1]);
    EXPECT_NEAR(finals.TimeOf(candidates[0]) / finals.TimeOf(candidates[1]), 218.0 / 213, 0.002);
    EXPECT_FALSE(finals.IsNoisy(candidates[1]));
    EXPECT_LT(samples * kSampleSeconds, 0.18);
  }
}

// The first candidate is the baseline.
class SustainedFinals : public testing::Test {
 protected:
  struct Times {
    double full_speed;
    double at_limit;
  };

  // Returns the winner's place in `times`.
  int64_t WinnerOf(const std::vector<Times>& times) {
    candidates_.resize(times.size());
    for (size_t i = 0; i < times.size(); ++i) SetTime(candidates_[i], times[i].full_speed);
    candidates_[0].family = baseline_;
    candidates_[0].is_baseline = true;
    Finals finals(candidates_, 1.05, Finals::kSustained);
    for (auto round = finals.NextRound(0.1); !round.empty(); round = finals.NextRound(0.1)) {
      for (Candidate* candidate : round)
        finals.Add(*candidate, times.at(candidate - candidates_.data()).at_limit, 0);
    }
    return finals.Conclude() - candidates_.data();
  }

  const FlawedFamily library_{{}, "library"};
  const Family* baseline_ = &library_;
  std::vector<Candidate> candidates_;
};

TEST_F(SustainedFinals, GiveNoWinnerThatIsBehindTheLibraryInEitherState) {
  EXPECT_EQ(WinnerOf({{100, 115}, {102, 108}}), 0);
  EXPECT_EQ(candidates_[1].trial.reason(), "behind the library at full speed");
  EXPECT_EQ(WinnerOf({{100, 115}, {96, 118}}), 0);
  EXPECT_EQ(candidates_[1].trial.reason(), "behind the library at the power limit");
  EXPECT_EQ(WinnerOf({{100, 115}, {96, 115.9}}), 1);
  EXPECT_THAT(candidates_[1].trial.reason(), IsEmpty());
  EXPECT_EQ(WinnerOf({{100, 115}, {102, 108}, {100.4, 113}}), 2);
}

TEST_F(SustainedFinals, GoByTheMeanIfTheLibraryMayNotWin) {
  candidates_.emplace_back().may_win = false;
  EXPECT_EQ(WinnerOf({{100, 115}, {102, 108}, {100.4, 113}}), 1);
}

TEST_F(SustainedFinals, GoByTheMeanAgainstAJitDefault) {
  const FlawedFamily jit({});
  baseline_ = &jit;
  EXPECT_EQ(WinnerOf({{100, 115}, {102, 108}}), 1);
}

TEST(Finals, CompareShortLaunchesFairlyWheneverTheClocksFall) {
  constexpr int kFinalists = 6;
  for (int fall = 0; fall <= 5 * kFinalists; ++fall) {
    SCOPED_TRACE(fall);
    std::vector<Candidate> candidates = TimedAt({24, 24.2, 24.4, 24.6, 24.8, 25});
    Finals finals(candidates, 1.05, Finals::kAtFullSpeed);
    RunToTheEnd(finals, [&](int sample) { return sample < fall ? 1 : 1.07; });
    EXPECT_EQ(finals.Conclude(), candidates.data());
    const double pace = finals.TimeOf(candidates[0]) / 24;
    EXPECT_TRUE(fall < 2 * kFinalists || std::abs(pace - 1) < 1e-9) << pace;
    for (const Candidate& candidate : candidates) {
      EXPECT_NEAR(finals.TimeOf(candidate), pace * candidate.first_micros, 1e-9);
      EXPECT_FALSE(finals.IsNoisy(candidate));
    }
  }
}

TEST(Finals, JudgeShortLaunchesAtFullSpeed) {
  // The second candidate leads at the power limit, which comes with the fourth round.
  const std::vector full_speed = {24.0, 24.1};
  const std::vector at_limit = {26.0, 25.0};
  std::vector<Candidate> candidates = TimedAt(full_speed);
  Finals finals(candidates, 1.05, Finals::kAtFullSpeed);
  int rounds = 0;
  for (auto round = finals.NextRound(0); !round.empty(); round = finals.NextRound(0), ++rounds) {
    const auto& times = rounds < 3 ? full_speed : at_limit;
    finals.Add(candidates[0], times[0], /*waited_micros=*/rounds < 2 ? 0 : 10);
    finals.Add(candidates[1], times[1], /*waited_micros=*/rounds < 1 ? 0 : 10);
  }
  EXPECT_EQ(rounds, 4);
  EXPECT_EQ(finals.Conclude(), candidates.data());
  EXPECT_DOUBLE_EQ(finals.TimeOf(candidates[0]), 24);
  // Only the rounds that count can make a finalist noisy.
  EXPECT_FALSE(finals.IsNoisy(candidates[0]));
  EXPECT_TRUE(finals.IsNoisy(candidates[1]));
}

TEST(Finals, OutvoteOneSlowSampleOfAShortLaunch) {
  for (const int finalists : {1, 2, 4}) {
    for (int slow = 0; slow < 5 * finalists; ++slow) {
      SCOPED_TRACE(fmt::format("sample {} of {} finalists", slow, finalists));
      std::vector<Candidate> candidates(finalists);
      for (int i = 0; i < finalists; ++i) SetTime(candidates[i], 10 + 0.1 * i);
      Finals finals(candidates, 1.05, Finals::kAtFullSpeed);
      RunToTheEnd(finals, [&](int sample) { return sample == slow ? 1.6 : 1; });
      EXPECT_EQ(finals.Conclude(), candidates.data());
      EXPECT_NEAR(finals.TimeOf(candidates[0]), 10, 1e-9);
      EXPECT_FALSE(finals.IsNoisy(candidates[0]));
      EXPECT_GE(candidates[0].trial.samples(), finalists > 2 ? 5 : 3);
    }
  }
}

TEST(Finals, MarkNoiseThatAllShortLaunchesShare) {
  const std::array slowdowns = {1.0, 1.4, 1.1, 1.5};
  std::vector<Candidate> candidates = TimedAt({10, 11});
  Finals finals(candidates, 1.05, Finals::kAtFullSpeed);
  RunToTheEnd(finals, [&](int sample) { return slowdowns.at(sample / candidates.size()); });
  EXPECT_TRUE(finals.IsNoisy(candidates[0]));
}

}  // namespace
}  // namespace gemmtune
