// A launcher with a real server, which is well, slow, dead or restarted.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "db/store.h"
#include "tests/client/launcher/fixture.h"

namespace gemmtune {
namespace {

using std::chrono::milliseconds;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Problem AwaitingLookup(Problem problem) {
  problem.flags |= GEMMTUNE_AWAIT_LOOKUP;
  return problem;
}

class Served : public LauncherTest {
 protected:
  Served() {
    options_.server = address_.c_str();
    options_.on_miss = GEMMTUNE_ON_MISS_FALLBACK;
    options_.refresh_seconds = 0.01;
  }

  void Save(const v1::Winner& winner) { ASSERT_OK(store_->SaveSweep(winner, {})); }

  static bool Gets(const Launcher& launcher, const Problem& problem, int mark) {
    return Eventually([&] { return MarkOf(launcher, problem, 1024) == mark; });
  }

  TestServer server_;
  std::string address_ = server_.address();
  std::unique_ptr<Store> store_ = Store::Open(server_.db()).value();
};

TEST_F(Served, AStoredWinnerArrivesInTheBackground) {
  Save(FillWinner(CpuGemm(4), 1));
  options_.refresh_seconds = -1;
  const Launcher launcher(options_);
  MarkOf(launcher, CpuGemm(4));
  launcher.Wait();
  EXPECT_EQ(MarkOf(launcher, CpuGemm(7)), 1);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(Served, ARefreshBringsABetterWinnerExceptToAFrozenLauncher) {
  Save(FillWinner(CpuGemm(4), 1));
  const Launcher frozen(options_);
  const Launcher live(options_);
  frozen.Warmup(CpuGemm(4));
  live.Warmup(CpuGemm(4));
  frozen.Freeze();
  for (const int mark : {2, 3, 4}) {
    Save(FillWinner(CpuGemm(4), mark));
    EXPECT_TRUE(Gets(live, CpuGemm(4), mark));
    EXPECT_EQ(MarkOf(frozen, CpuGemm(4)), 1);
  }
  const Problem untuned = CpuGemm(16);
  EXPECT_THAT(gemmtune_warmup(frozen.get(), &untuned, nullptr),
              Fails(GEMMTUNE_UNSUPPORTED, "frozen"));
}

TEST_F(Served, AFirstCallThatAwaitsTheLookupRunsTheStoredWinner) {
  Save(FillWinner(CpuGemm(4), 1));
  Save(FillWinner(Promising(CpuGemm(4, 16)), 2));
  options_.on_miss = GEMMTUNE_ON_MISS_BACKGROUND;
  const Launcher launcher(options_);
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(4))), 1);
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(4, 16))), 2);
  EXPECT_EQ(launcher.GetStats().jit, 2);
  // It does not wait for a sweep.
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(4, 32))), kNone);
}

TEST_F(Served, ACallThatAwaitsTheLookupGivesUpOnAServerThatIsSilent) {
  const Launcher launcher(options_);
  Save(FillWinner(CpuGemm(4, 16), 1));  // A server that is stopped may hold the store's lock.
  ASSERT_EQ(kill(server_.program().pid(), SIGSTOP), 0);
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(4))), kNone);
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(4, 16))), kNone);
  ASSERT_EQ(kill(server_.program().pid(), SIGCONT), 0);
  EXPECT_TRUE(Gets(launcher, CpuGemm(4, 16), 1));
}

TEST_F(Served, FreezeTakesUpStoredWinnersBeforeItPinsAnything) {
  options_.refresh_seconds = -1;
  const Launcher launcher(options_);
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), kNone);
  launcher.Wait();
  Save(FillWinner(CpuGemm(4), 1));
  Save(FillWinner(CpuGemm(4, 16), 2));
  launcher.Freeze();
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), 1);
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4, 16)), 2) << "its first call comes after the freeze";

  Save(FillWinner(CpuGemm(16), 3));
  EXPECT_EQ(MarkOf(launcher, AwaitingLookup(CpuGemm(16))), kNone);
}

TEST_F(Served, AWarmUpTunesANoisyOrPartialWinnerAgainOnce) {
  v1::Winner noisy = FillWinner(CpuGemm(1), 1);
  noisy.set_noisy(true);
  v1::Winner partial = FillWinner(CpuGemm(1, 16), 2);
  partial.set_partial(true);
  const v1::Winner sound = FillWinner(CpuGemm(1, 32), 3);
  for (const v1::Winner& winner : {noisy, partial, sound}) Save(winner);
  const auto stored = [&](const v1::Winner& winner) {
    return store_->FindWinner(Key::Of(winner)).value().value_or(v1::Winner());
  };
  const Launcher launcher(options_);
  for (const int n : {8, 16, 32}) launcher.Warmup(CpuGemm(1, n));
  EXPECT_NE(stored(noisy).family(), "fill");
  EXPECT_NE(stored(partial).family(), "fill");
  EXPECT_EQ(stored(sound).family(), "fill");

  Save(noisy);
  ASSERT_TRUE(Gets(launcher, CpuGemm(1), 1));
  launcher.Warmup(CpuGemm(1));
  EXPECT_EQ(stored(noisy).family(), "fill");
}

TEST_F(Served, AWorkspaceSizeOutlivesThePlanThatItWasFor) {
  Save(FillWinner(CpuGemm(4), 1, 256));
  const Launcher launcher(options_);
  Problem problem = CpuGemm(4);
  launcher.Warmup(problem);
  ASSERT_EQ(launcher.WorkspaceSize(problem), 256);

  Save(FillWinner(problem, 2, 1024));
  ASSERT_TRUE(Gets(launcher, problem, 2));
  EXPECT_EQ(MarkOf(launcher, problem, 256), 1);

  problem.flags = GEMMTUNE_LATEST_PLAN_ONLY;
  Memory memory;
  memory.operands.workspace_bytes = 256;
  EXPECT_THAT(gemmtune_launch(launcher.get(), &problem, &memory.operands),
              Fails(GEMMTUNE_WORKSPACE_TOO_SMALL, "needs 1024"));
}

TEST_F(Served, NoLaunchFailsWhileTheServerIsKilledAndRestarted) {
  Save(FillWinner(CpuGemm(64), 1));
  const Launcher launcher(options_);
  launcher.Warmup(CpuGemm(64));

  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> failures = 0;
  const std::jthread stream([&](const std::stop_token& stop) {
    Memory memory;
    while (!stop.stop_requested()) {
      const Problem problem = CpuGemm(++launches % 64 + 1);  // Hits, and misses with a fallback.
      failures += gemmtune_launch(launcher.get(), &problem, &memory.operands) != GEMMTUNE_OK;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  const auto more_launches = [&] {
    return Eventually([&, enough = launches + 500] { return launches > enough; });
  };
  ASSERT_TRUE(more_launches());
  server_.Kill();
  ASSERT_TRUE(more_launches());
  Save(FillWinner(CpuGemm(64), 2));
  server_.Restart();
  EXPECT_TRUE(Gets(launcher, CpuGemm(64), 2));
  EXPECT_EQ(failures, 0);
}

TEST_F(Served, AFirstCallDoesNotWaitForAServerThatIsSilent) {
  Save(FillWinner(CpuGemm(4), 1));
  options_.on_miss = GEMMTUNE_ON_MISS_BACKGROUND;
  const Launcher launcher(options_);
  ASSERT_EQ(kill(server_.program().pid(), SIGSTOP), 0);
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), kNone);
  EXPECT_FALSE(launcher.WaitFor(milliseconds(0))) << "the lookup was over when the call returned";
  ASSERT_EQ(kill(server_.program().pid(), SIGCONT), 0);
  EXPECT_TRUE(Gets(launcher, CpuGemm(4), 1));
}

TEST_F(Served, ACallThatWaitsFallsBackWhenTheServerIsDown) {
  UseSnapshot({FillWinner(CpuGemm(64), 1)});
  options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
  const Launcher launcher(options_);
  server_.Kill();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), 1);
  EXPECT_THAT(warnings(), ElementsAre(AllOf(HasSubstr("4x8x8"), HasSubstr(address_))));
  const Problem problem = CpuGemm(4);
  EXPECT_THAT(gemmtune_warmup(launcher.get(), &problem, nullptr),
              Fails(GEMMTUNE_UNAVAILABLE, address_));
}

TEST_F(Served, AProblemThatCannotBeTunedIsNotAskedForAgain) {
  // With no compiler on its path, no candidate can run.
  TestServer helpless({}, {"PATH=" + scratch_.path().string(), "CXX="});
  options_.server = helpless.address().c_str();
  options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
  const Launcher launcher(options_);
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), kNone);
  ASSERT_THAT(warnings(), ElementsAre(HasSubstr("no winner for")));

  // Another attempt would warn that the server has gone.
  helpless.Kill();
  std::this_thread::sleep_for(milliseconds(500));
  EXPECT_EQ(MarkOf(launcher, CpuGemm(4)), kNone);
  EXPECT_EQ(warnings().size(), 1);
}

TEST_F(Served, MissesAreReportedByTheTimeTheLauncherIsDestroyed) {
  {
    const Launcher launcher(options_);
    MarkOf(launcher, CpuGemm(4));
    launcher.Wait();
    for (int i = 0; i < 4; ++i) MarkOf(launcher, CpuGemm(4));
  }
  EXPECT_TRUE(Eventually([&] {
    const std::vector<v1::Miss> misses = store_->ListMisses(0, 10).value().items;
    return misses.size() == 1 && misses[0].count() == 5 && RowsOf(misses[0].problem()) == 4;
  }));
}

TEST_F(Served, AForkedChildKeepsWhatWasLoadedAndWaitsForNothing) {
  Save(FillWinner(CpuGemm(16), 1));
  options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
  auto launcher = std::make_unique<Launcher>(options_);
  launcher->Warmup(CpuGemm(16));

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool right = MarkOf(*launcher, CpuGemm(16)) == 1 && MarkOf(*launcher, CpuGemm(4)) == 1 &&
                       MarkOf(*launcher, CpuGemm(4, 16)) == kNone;
    launcher->Wait();
    launcher = nullptr;
    _exit(right && MarkOf(Launcher(options_), CpuGemm(16)) == kNone ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  Save(FillWinner(CpuGemm(16), 2));
  EXPECT_TRUE(Gets(*launcher, CpuGemm(16), 2));
}

}  // namespace
}  // namespace gemmtune
