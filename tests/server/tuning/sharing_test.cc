// Callers that share a sweep or a device, and that cancel.
#include <unistd.h>

#include <future>

#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"
#include "tests/support/requests.h"

namespace gemmtune {
namespace {

using SharedTuning = TunerTest;

constexpr const char* kShared = "shape=20x16x32";

TEST_F(SharedTuning, EightIdenticalRequestsShareOneSweep) {
  const FlawedFamily family({{{"sleep_ms", 1}}, {{"sleep_ms", 2}}});
  const std::array tuners = {Start({&family}), Start({&family})};
  std::vector<std::future<StatusOr<v1::TuneResult>>> answers(8);
  for (int i = 0; i < 8; ++i) {
    answers[i] = std::async(std::launch::async, Tune, std::ref(*tuners[i % 2]), Request(kShared));
  }
  std::set<double> times;
  int fresh = 0;
  for (auto& answer : answers) {
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, answer.get());
    times.insert(result.winner().time_us());
    fresh += result.cached() ? 0 : 1;
  }
  EXPECT_EQ(family.plans_made(), 2);
  EXPECT_EQ(times.size(), 1);
  EXPECT_EQ(fresh, 1);
}

TEST_F(SharedTuning, SweepsNeverOverlapOnADevice) {
  FlawedFamily family({{{"sleep_ms", 10}}});
  family.ClaimWhileRunning(directory_.path() / "claim");
  const std::array tuners = {Start({&family}), Start({&family})};
  ASSERT_OK(Tune(*tuners[0], Request(kShared)));
  std::vector<std::future<StatusOr<v1::TuneResult>>> answers(4);
  for (int i = 0; i < 4; ++i) {
    answers[i] = std::async(std::launch::async, Tune, std::ref(*tuners[i % 2]),
                            Request(fmt::format("shape=8x8x{}", i + 1)));
  }
  for (auto& answer : answers) EXPECT_OK(answer.get());
}

TEST_F(SharedTuning, CancellingFreesTheDeviceAndLeavesNoChild) {
  const FlawedFamily family({{{"flaw", kHangs}, {"stages", 3}}, {{"stages", 2}}});
  std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest hanging = Request(kShared);
  hanging.mutable_effort()->set_trial_timeout_seconds(1e6);
  const std::stop_source first;
  auto answer = std::async(std::launch::async,
                           [&] { return tuner->Tune(hanging, first.get_token(), nullptr); });
  EXPECT_TRUE(Eventually([&] { return family.plans_made() == 1; }));

  const std::stop_source second;
  EXPECT_THAT(tuner->Tune(Request("shape=8x8x8"), second.get_token(),
                          [&](const v1::Progress& progress) {
                            EXPECT_EQ(progress.phase(), v1::PHASE_WAITING);
                            second.request_stop();
                          }),
              IsError(StatusCode::kCancelled, ""));
  first.request_stop();
  EXPECT_THAT(answer.get(), IsError(StatusCode::kCancelled, ""));

  v1::TuneRequest sound = Request(kShared);
  Restrict(sound, {{"stages", 2}});
  EXPECT_OK(Tune(*tuner, sound));
  EXPECT_EQ(store_->ListWinners(0, 10).value().items.size(), 1);
  tuner = nullptr;
  EXPECT_THAT(DescendantsOf(getpid()), testing::IsEmpty());
}

TEST_F(SharedTuning, ASharedSweepOutlivesTheCallerThatStartedIt) {
  const FlawedFamily family({{{"sleep_ms", 100}}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  const std::stop_source starter;
  std::atomic<bool> started = false;
  auto first = std::async(std::launch::async, [&] {
    return tuner->Tune(Request(kShared), starter.get_token(), [&](const auto&) { started = true; });
  });
  EXPECT_TRUE(Eventually([&] { return started.load(); }));
  EXPECT_OK(tuner->Tune(Request(kShared), {}, [&](const auto&) { starter.request_stop(); }));
  EXPECT_THAT(first.get(), IsError(StatusCode::kCancelled, ""));
  EXPECT_EQ(family.plans_made(), 1);
}

}  // namespace
}  // namespace gemmtune
