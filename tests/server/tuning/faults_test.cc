// Candidates and compilers that misbehave.
#include <unistd.h>

#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Faults = TunerTest;

constexpr const char* kTiny = "shape=16x24x32";

TEST_F(Faults, SurvivesACompilerThatDies) {
  WrapCompiler(
      R"(case "$*" in *VARIANT=1*) kill -ABRT $$;; *VARIANT=2*) kill -KILL $PPID; exit;; esac)");
  const FlawedFamily family(
      {{{"variant", 0}}, {{"variant", 1}}, {{"variant", 2}}, {{"variant", 3}}});
  ASSERT_OK_AND_ASSIGN(v1::TuneResult result, Tune(*Start({&family}), Request(kTiny)));
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "compile_failed", "compile_failed", "timed"));
  EXPECT_THAT(result.trials(1).reason(), HasSubstr("SIGABRT"));
  EXPECT_THAT(result.trials(2).reason(), HasSubstr("SIGKILL"));

  // Such a failure is not remembered.
  WrapCompiler("");
  ASSERT_OK_AND_ASSIGN(result, Tune(*Start({&family}), Request("shape=8x8x8")));
  EXPECT_THAT(Statuses(result), testing::Each("timed"));
}

TEST_F(Faults, StopsACompilerThatHangs) {
  WrapCompiler(R"(case "$*" in *VARIANT=1*) sleep 600;; esac)");
  const FlawedFamily quick({{{"variant", 0}}});
  ASSERT_OK(Tune(*Start({&quick}), Request("shape=8x8x8")));

  options_.compile_timeout_seconds = 0.3;
  const FlawedFamily family({{{"variant", 1}}, {{"variant", 0}}});
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), Request(kTiny)));
  EXPECT_THAT(Statuses(result), ElementsAre("compile_failed", "timed"));
  EXPECT_THAT(result.trials(0).reason(), HasSubstr("did not finish"));
  EXPECT_EQ(result.winner().default_time_us(), 0);
}

TEST_F(Faults, SurvivesACrashingCandidate) {
  const FlawedFamily family({{}, {{"flaw", kWritesThroughNull}}, {{"sleep_ms", 1}}});
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), Request(kTiny)));
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "crashed", "timed"));
  EXPECT_THAT(result.trials(1).reason(), HasSubstr("SIGSEGV"));
  EXPECT_FALSE(result.winner().partial());
}

TEST_F(Faults, OnlyTheCandidateThatHangsTimesOut) {
  const FlawedFamily family(
      {{{"stages", 2}}, {{"stages", 3}, {"flaw", kHangs}}, {{"stages", 4}}, {{"stages", 5}}});
  v1::TuneRequest request = Request(kTiny);
  request.mutable_effort()->set_trial_timeout_seconds(2);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), request));
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "timed_out", "timed", "timed"));
  EXPECT_THAT(result.trials(1).reason(), HasSubstr("within 2 s"));
}

TEST_F(Faults, ReplacesWorkersThatDiedBetweenSweeps) {
  const FlawedFamily family({Config{}, {{"variant", 1}, {"block_n", 16}}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  ASSERT_OK(Tune(*tuner, Request(kTiny)));
  const std::vector<pid_t> workers = DescendantsOf(getpid());
  ASSERT_FALSE(workers.empty());
  for (const pid_t pid : workers) kill(pid, SIGKILL);
  ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(workers, IsRunning); }));

  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*tuner, Request("shape=8x16x8")));
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "timed"));
}

TEST_F(Faults, CatchesEachKindOfWrongKernel) {
  struct Case {
    Flaw flaw;
    std::string problem;
    std::string status;
    std::string reason;
  };
  const std::string stacked = "op=fp8_grouped_stacked groups=5 shape=16x8x32";
  const std::string padded = "op=fp8_grouped_dynamic groups=3 shape=16x8x32";
  const std::vector<Case> cases = {
      {kDropsTailOfK, "shape=128x128x384", "wrong_result", "elements are wrong"},
      {kDropsLastKTile, "shape=4x16x65536", "wrong_result", "elements are wrong"},
      {kDropsLastKTile, "op=fp8_rowwise shape=8x32x16384", "wrong_result", "elements are wrong"},
      {kDropsBias, "shape=4x8x4096 bias=1", "wrong_result", "elements are wrong"},
      {kSkipsLastElement, kTiny, "wrong_result",
       "1 of 384 elements are wrong, the first at row 15, column 23, and 1 unwritten"},
      {kReadsPastK, kTiny, "wrong_result", "the first at row 15, column 0"},
      {kWritesPastResult, kTiny, "wrong_result", "it wrote outside the result"},
      {kWritesIntoPadding, kTiny, "wrong_result", "it wrote outside the result"},
      {kModifiesInput, kTiny, "wrong_result", "the input b"},
      {kOverrunsWorkspace, kTiny, "wrong_result", "past its workspace"},
      {kTrustsWorkspace, kTiny, "wrong_result", "384 of 384"},
      {kBuildsUp, "shape=8x8x4096", "wrong_result", "after repeated launches"},
      {kVariesItsBits, "shape=16x24x32 dtype=f32", "wrong_result", "other bits"},
      {kSlipsOnce, "shape=2x2x8", "wrong_result", "gave other bits than launch 2"},
      {kCrashesLater, "shape=1x1x1", "crashed", "SIGABRT"},
      {kNeedsFourRows, kTiny, "wrong_result", "with 1 rows"},
      {kStopsAtTwentyRows, "shape=18x8x8", "wrong_result", "with 24 rows"},
      {kIgnoresPitch, kTiny, "wrong_result", "padded operands"},
      {kNeedsFullAlignment, "shape=16x24x32 align=8,16,16", "crashed", "killed by SIG"},
      {kTouchesUnusedRows, stacked, "wrong_result", "must be left untouched"},
      {kTouchesUnusedRows, padded + " no_zero_output=1", "wrong_result", "must be left untouched"},
      {kLeavesUnusedRows, padded, "wrong_result", "unwritten"},
      {kCutsCountsTo32Bits, stacked, "wrong_result", "row counts out of range"},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(fmt::format("flaw {} on {}", static_cast<int>(c.flaw), c.problem));
    // The flawed one is the faster, so only a check keeps it from winning.
    const FlawedFamily family({{{"flaw", c.flaw}}, {{"flaw", kFlawless}, {"sleep_ms", 20}}});
    v1::TuneRequest request = Request(c.problem);
    request.mutable_effort()->set_force(true);
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), request));
    EXPECT_THAT(Statuses(result), ElementsAre(c.status, "timed"));
    EXPECT_THAT(result.trials(0).reason(), HasSubstr(c.reason));
    EXPECT_EQ(result.trials(0).time_us(), 0);
    EXPECT_EQ(result.winner().config().at("flaw"), kFlawless);
  }
}

TEST_F(Faults, SumsUpWhyNothingRuns) {
  const FlawedFamily family({{{"block_n", 64}},
                             {{"block_n", 16}},
                             {{"variant", 13}},
                             {{"scratch_mb", 1024}},
                             {{"flaw", kSkipsLastElement}}});
  const Status status = Tune(*Start({&family}), Request(kTiny)).status();
  for (const char* part : {"2 indivisible", "N=24 is not a multiple of block_n=64", "1 over_limit",
                           "1 compile_failed", "variant 13 is unlucky", "1 wrong_result"}) {
    EXPECT_THAT(status, IsError(StatusCode::kFailedPrecondition, part));
  }
}

TEST_F(Faults, KeepsSearchingUntilACandidateIsRight) {
  std::vector<Config> candidates(40);
  for (int i = 0; i < 40; ++i) candidates[i] = {{"scratch_mb", 1024 + i}};
  candidates.push_back({{"estimate", 1000}, {"variant", 1}});
  const FlawedFamily family(candidates);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), Request(kTiny)));
  EXPECT_EQ(result.winner().config().at("estimate"), 1000);
}

// A trial of so slow a kernel launches it three times.
TEST_F(Faults, SearchesOnIfTheOnlyCandidateThatWasTriedCrashesAfterwards) {
  std::vector<Config> candidates = {{{"flaw", kCrashesAtItsFourthLaunch}, {"sleep_ms", 3}}};
  for (int i = 0; i < 5; ++i) candidates.push_back({{"estimate", 100'000 + i}});
  const FlawedFamily family(candidates);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), Request(kTiny)));
  EXPECT_EQ(result.trials(0).status(), v1::TRIAL_STATUS_CRASHED);
  EXPECT_GE(result.winner().config().at("estimate"), 100'000);
}

TEST_F(Faults, RefusesOperandsThatDoNotFitBeforeCompiling) {
  WrapCompiler(R"([ "$1" = --version ] || exit 1)");
  const FlawedFamily family({Config{}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  EXPECT_THAT(Tune(*tuner, Request("shape=4096000x12825600x64")),
              IsError(StatusCode::kResourceExhausted, "TiB of memory, and cpu has"));
  v1::TuneRequest request = Request("shape=40960x128256x64");
  request.mutable_effort()->set_memory_limit_bytes(kGiB);
  EXPECT_THAT(Tune(*tuner, request), IsError(StatusCode::kResourceExhausted, "10.29 GiB"));
}

TEST_F(Faults, SaysSoWhenThereIsNoCompiler) {
  WrapCompiler("exit 127");
  const FlawedFamily family({Config{}});
  EXPECT_THAT(Tune(*Start({&family}), Request(kTiny)),
              IsError(StatusCode::kFailedPrecondition, "install g++"));
}

}  // namespace
}  // namespace gemmtune
