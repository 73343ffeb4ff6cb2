// Faults that autotuners are known for, with the built-in kernels and at the sizes that showed
// them.
#include <thread>

#include "gemmtune/gemmtune.hpp"
#include "tests/support/matchers.h"
#include "tests/support/requests.h"
#include "tests/support/scrape.h"

namespace gemmtune {
namespace {

TEST(FullSize, EachFieldOfTheKeyGetsItsOwnSweepAndANeighbourNone) {
  const TestServer server;
  const auto connection = ConnectTo(server);
  std::vector<v1::TuneRequest> requests;
  for (const std::string fields :
       {"", "layout=nn", "bias=1", "out_dtype=f32", "op=fp8_rowwise", "op=fp8_rowwise precise=1"}) {
    requests.push_back(CpuTuning("shape=16x64x128 " + fields));
  }
  Restrict(requests.emplace_back(CpuTuning("shape=16x64x128")), {{"persistent", 1}});

  std::vector<int64_t> tuned_at;
  for (v1::TuneRequest& request : requests) {
    request.mutable_effort()->set_budget_seconds(1);
    EXPECT_THAT(connection->Lookup(LookupOf(request)), IsError(StatusCode::kNotFound, "no winner"));
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, connection->Tune(request));
    tuned_at.push_back(result.winner().tuned_at_ms());
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(connection->Lookup(LookupOf(requests[i])).value().winner().tuned_at_ms(),
              tuned_at[i]);
  }
  for (const char* neighbour : {"shape=16x64x126", "shape=16x64x128 align=2,16,16"}) {
    EXPECT_THAT(connection->Lookup(LookupOf(CpuTuning(neighbour))),
                IsError(StatusCode::kNotFound, "no winner"));
  }
}

TEST(FullSize, TokenCountsUpTo512CostAtMostTwentySweeps) {
  TestServer server({}, {}, WithMetrics());
  Options options;
  options.server = server.address().c_str();
  options.on_miss = GEMMTUNE_ON_MISS_WAIT;
  const Launcher launcher(options);
  Problem problem;
  problem.backend = GEMMTUNE_CPU;
  problem.n = problem.k = 4096;
  // It treats a miss as a launch does.
  for (problem.m = 1; problem.m <= 512; ++problem.m) {
    ASSERT_TRUE(launcher.WorkspaceSize(problem).has_value()) << problem.m;
  }
  EXPECT_THAT(Scrape(server).at("gemmtune_sweep_seconds_count"),
              testing::AllOf(testing::Ge(1), testing::Le(20)));
}

TEST(FullSize, ATimeTakenUnderContentionIsMarkedAndBatchStaleRetunesIt) {
  const TestServer server;
  const auto connection = ConnectTo(server);
  // A launch is longer than a turn on a processor.
  v1::TuneRequest request = CpuTuning("shape=512x1024x1024");
  Restrict(request, {{"block_m", 128}, {"block_n", 128}, {"persistent", 0}});
  ASSERT_OK(connection->Tune(request));  // It compiles in peace.

  std::vector<std::jthread> rivals;
  const auto contend = [&](const v1::Progress& progress) {
    if (progress.phase() == v1::PHASE_WAITING) return;
    while (rivals.size() < size_t{2} * std::thread::hardware_concurrency()) {
      rivals.emplace_back([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
  };
  request.mutable_effort()->set_force(true);
  ASSERT_OK_AND_ASSIGN(
      const v1::TuneResult noisy,
      connection->Tune(request, CallLimits::Within(std::chrono::minutes(2)), contend));
  rivals.clear();
  ASSERT_TRUE(noisy.winner().noisy());

  const Outcome batch =
      RunCli({"batch", "--stale", "--device", "cpu", "--server", server.address()});
  ASSERT_TRUE(batch.exit.ok()) << batch.err;
  EXPECT_GT(connection->Lookup(LookupOf(request)).value().winner().tuned_at_ms(),
            noisy.winner().tuned_at_ms());
}

// It takes 13 GiB of memory.
TEST(FullSize, ABudgetOfOneSecondStopsAfterTheTrialInHand) {
  const TestServer server;
  v1::TuneRequest request = CpuTuning("shape=65536x32768x384");
  request.mutable_effort()->set_budget_seconds(1);
  bool launched_again = false;
  const auto on_progress = [&](const v1::Progress& progress) {
    launched_again |= progress.phase() == v1::PHASE_CONFIRMING && progress.done() > 0;
  };
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result,
                       ConnectTo(server)->Tune(request, {}, on_progress));
  EXPECT_TRUE(result.winner().partial());
  std::vector<v1::Trial> tried;
  for (const v1::Trial& trial : result.trials()) {
    if (trial.reason() != "the budget ran out" && trial.status() != v1::TRIAL_STATUS_INDIVISIBLE) {
      tried.push_back(trial);
    }
  }
  ASSERT_EQ(tried.size(), 1);
  EXPECT_EQ(tried[0].time_us(), result.winner().time_us());
  EXPECT_EQ(tried[0].samples(), 1);
  EXPECT_FALSE(launched_again && result.winner().time_us() >= 1e6);
  fmt::print("the sweep took {:.1f} s, and one launch {}\n", result.winner().tuning_seconds(),
             FormatMicros(result.winner().time_us()));
}

}  // namespace
}  // namespace gemmtune
