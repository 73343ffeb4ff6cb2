// A winner's kernels for the parts of its row range. These problems' range is from 33 to 48 rows.
#include <thread>

#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Alternates : public TunerTest {
 protected:
  v1::TuneResult ResultAt(int rows, double budget_seconds = 0) {
    const FlawedFamily family({low_, tall_});
    v1::TuneRequest request = Request(fmt::format("shape={}x16x32", rows));
    request.mutable_effort()->set_budget_seconds(budget_seconds);
    return Tune(*Start({&family}), request).value();
  }

  v1::Winner WinnerAt(int rows) { return ResultAt(rows).winner(); }

  // Each is like "41-48: 48", which gives its rows and its block_m.
  static std::vector<std::string> PartsOf(const v1::Winner& winner) {
    std::vector<std::string> parts;
    for (const v1::Alternate& one : winner.alternates()) {
      parts.push_back(fmt::format("{}-{}: {}", one.rows().least(), one.rows().most(),
                                  one.trial().config().at("block_m")));
    }
    return parts;
  }

  // The low tile takes 42 ms for up to 40 rows, and 84 ms for more. The tall one takes 60 ms. The
  // gaps are several of the scheduler's time slices, so that a busy host does not change the order.
  Config low_ = {{"block_m", 40}, {"sleep_ms", 42}, {"estimate", 42}};
  Config tall_ = {
      {"block_m", 48}, {"sleep_ms", 60}, {"estimate", 60}, {"variant", 1}, {"workspace_mb", 1}};
};

TEST_F(Alternates, TakeOverWhereTheWinnerNeedsAnotherTile) {
  const v1::Winner winner = WinnerAt(34);
  EXPECT_EQ(winner.config().at("block_m"), 40);
  EXPECT_THAT(PartsOf(winner), ElementsAre("41-48: 48"));
  EXPECT_FALSE(winner.partial());

  const v1::Plan& plan = winner.plan();
  ASSERT_EQ(plan.alternates_size(), 1);
  EXPECT_EQ(plan.alternates(0).needs().rows().least(), 41);
  EXPECT_EQ(plan.needs().rows().most(), 48);
  EXPECT_GT(plan.workspace_bytes().addend(), kMiB);
  EXPECT_THAT(plan.binaries(), ElementsAre(testing::_, plan.alternates(0).binaries(0)));
}

TEST_F(Alternates, TakeOverWhereTheWinnersTileIsTooTall) {
  const v1::Winner winner = WinnerAt(47);
  EXPECT_EQ(winner.config().at("block_m"), 48);
  EXPECT_THAT(PartsOf(winner), ElementsAre("33-40: 40"));
}

// The cells end at 40 and 44 rows.
TEST_F(Alternates, MeetWhereATileRunsOutAndNotAtACellsEdge) {
  low_["block_m"] = 42;
  EXPECT_THAT(PartsOf(WinnerAt(34)), ElementsAre("43-48: 48"));
  low_["block_m"] = 43;
  EXPECT_THAT(PartsOf(WinnerAt(47)), ElementsAre("33-43: 43"));
}

TEST_F(Alternates, MustWinOnTheDeviceAndNotOnlyByTheirEstimates) {
  tall_["sleep_ms"] = 120;
  EXPECT_THAT(PartsOf(WinnerAt(34)), IsEmpty());
}

// The first flaw shows in a trial, and the second only in a winner's checks.
TEST_F(Alternates, AreCheckedAsWinnersAre) {
  for (const auto& [rows, flaw] : {std::pair(34, kSkipsLastElement), {50, kIgnoresPitch}}) {
    low_["block_m"] = rows + 6;
    tall_["block_m"] = 64;
    tall_["flaw"] = flaw;
    EXPECT_THAT(PartsOf(WinnerAt(rows)), IsEmpty()) << flaw;
  }
}

TEST_F(Alternates, AWinnerThatIsWrongWithinItsRangeGivesWayToTheNextBest) {
  low_["block_m"] = 44;
  tall_["flaw"] = kFailsAtFortyFourRows;
  const v1::Winner winner = WinnerAt(47);
  EXPECT_EQ(winner.config().at("block_m"), 44);
  EXPECT_THAT(PartsOf(winner), IsEmpty());
}

// The tall tile's launches, and its checks, take over a second before the next best takes over.
TEST_F(Alternates, TheTimeToTuneIncludesThatOfAWinnerThatGaveWay) {
  low_["block_m"] = 44;
  tall_["flaw"] = kFailsAtFortyFourRows;
  const FlawedFamily family({low_, tall_});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  const Clock::time_point start = Clock::now();
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*tuner, Request("shape=47x16x32")));
  EXPECT_GT(result.winner().tuning_seconds(), 0.7 * SecondsSince(start));
}

// The low tile would pass every check in the part of the range where it is the faster.
TEST_F(Alternates, AreNeverKernelsThatWereWrongAtAnotherRowCount) {
  low_["flaw"] = kFailsAtFortyFourRows;
  EXPECT_THAT(PartsOf(WinnerAt(44)), IsEmpty());
}

TEST_F(Alternates, AFaultWithinTheRangeShowsInTheTrials) {
  low_["block_m"] = 44;
  low_["flaw"] = kFailsAtFortyFourRows;
  const v1::TuneResult result = ResultAt(47);
  EXPECT_THAT(PartsOf(result.winner()), IsEmpty());
  EXPECT_THAT(Statuses(result), ElementsAre("wrong_result", "timed"));
  EXPECT_THAT(result.trials(0).reason(), testing::StartsWith("with 44 rows"));
}

// The library chooses its kernel by the plan's workspace, so that must stay as it was timed.
TEST_F(Alternates, NeverEnlargeTheWorkspaceOfTheLibrary) {
  const FlawedFamily library({tall_}, "library");
  for (const int workspace_mb : {1, 2}) {
    low_["workspace_mb"] = workspace_mb;
    const FlawedFamily family({low_});
    v1::TuneRequest request = Request("shape=48x16x32");
    request.mutable_effort()->set_force(true);
    const v1::Winner winner = Tune(*Start({&library, &family}), request).value().winner();
    EXPECT_EQ(winner.family(), "library");
    EXPECT_EQ(winner.alternates_size(), workspace_mb == 1 ? 1 : 0);
    EXPECT_LT(winner.plan().workspace_bytes().addend(), 2 * kMiB);
  }
}

TEST_F(Alternates, AJitKernelFarBehindTheLibraryIsNoStandIn) {
  const FlawedFamily library({tall_}, "library");
  tall_["sleep_ms"] = 90;
  const FlawedFamily family({tall_});
  const v1::Winner winner =
      Tune(*Start({&library, &family}), Request("shape=48x16x32")).value().winner();
  EXPECT_EQ(winner.family(), "library");
  EXPECT_THAT(winner.alternates(), IsEmpty());
}

// The winner's checks come after its last look at the budget, and here take longer than all of it.
TEST_F(Alternates, ShareTheBudgetOfTheirWinner) {
  const FlawedFamily family({low_, tall_});
  v1::TuneRequest request = Request("shape=34x16x32");
  request.set_across_range(true);
  constexpr std::chrono::seconds kBudget(5);
  request.mutable_effort()->set_budget_seconds(kBudget.count());
  const auto stall = [&](const v1::Progress& progress) {
    if (progress.phase() == v1::PHASE_CONFIRMING && progress.done() > 0)
      std::this_thread::sleep_for(kBudget);
  };
  const TaskTerms terms = {.save = [&](const v1::Winner& winner, auto trials, auto binaries) {
    return store_->SaveSweep(winner, trials, binaries);
  }};
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result,
                       Start({&family})->TuneTask(request, terms, {}, stall));
  EXPECT_THAT(PartsOf(result.winner()), IsEmpty());
  EXPECT_TRUE(result.winner().partial());
}

TEST_F(Alternates, AreNotSoughtOnceTheBudgetIsSpent) {
  const v1::Winner winner = ResultAt(34, /*budget_seconds=*/0.001).winner();
  EXPECT_THAT(PartsOf(winner), IsEmpty());
  EXPECT_TRUE(winner.partial());
}

}  // namespace
}  // namespace gemmtune
