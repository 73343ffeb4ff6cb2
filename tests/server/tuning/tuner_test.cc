// What a request gets: a stored winner, or a sweep within its scope and budget.
#include "base/hash.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/embedded.h"
#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Tuning = TunerTest;

constexpr const char* kSmall = "shape=20x16x32";

void Restrict(v1::TuneRequest& request, const std::string& name, const std::vector<int>& values) {
  v1::Restriction& restriction = *request.mutable_scope()->add_restrictions();
  restriction.set_name(name);
  restriction.mutable_values()->Add(values.begin(), values.end());
}

// None is a neighbour of another.
std::vector<Config> Numbered(int count, int sleep_ms) {
  std::vector<Config> configs(count, {{"sleep_ms", sleep_ms}});
  for (int i = 0; i < count; ++i) configs[i].insert({{"x", i}, {"y", i}, {"z", i}});
  return configs;
}

TEST_F(Tuning, PicksTheFastestAndStoresItWithItsNeeds) {
  const FlawedFamily family({{{"sleep_ms", 30}}, {{"sleep_ms", 0}}, {{"block_n", 5}}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  std::vector<v1::Phase> phases;
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result,
                       tuner->Tune(Request("shape=20x16x33"), {},
                                   [&](const v1::Progress& p) { phases.push_back(p.phase()); }));
  EXPECT_FALSE(result.cached());
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "timed", "indivisible"));
  EXPECT_THAT(phases, testing::IsSupersetOf({v1::PHASE_COMPILING, v1::PHASE_CONFIRMING}));
  const v1::Winner& winner = result.winner();
  EXPECT_EQ(winner.config().at("sleep_ms"), 0);
  EXPECT_GE(winner.default_time_us(), 30'000);
  EXPECT_EQ(winner.time_us(), result.trials(1).time_us());
  EXPECT_GT(result.trials(1).samples(), 1);
  EXPECT_GT(result.trials(1).error(), 0);
  EXPECT_FALSE(winner.partial());

  const v1::Needs& needs = winner.plan().needs();
  EXPECT_EQ(needs.rows().least(), 1);
  EXPECT_EQ(needs.rows().most(), 24);
  EXPECT_EQ(needs.align().a(), 2);
  EXPECT_EQ(needs.align().out(), 16);
  EXPECT_EQ(needs.cpu_features_size(), winner.device().cpu_features_size());
  ASSERT_OK_AND_ASSIGN(const v1::Binary binary, store_->GetBinary(winner.plan().binaries(0)));
  EXPECT_EQ(Sha256(binary.code()), winner.plan().binaries(0));

  ASSERT_OK_AND_ASSIGN(const v1::TuneResult again, Tune(*tuner, Request("shape=20x16x33")));
  EXPECT_TRUE(again.cached());
  EXPECT_EQ(again.winner().time_us(), winner.time_us());
  EXPECT_EQ(Statuses(again), Statuses(result));
}

TEST_F(Tuning, TriesTheWinnerOfASimilarProblemWhateverItsEstimate) {
  std::vector<Config> configs = Numbered(6, 0);
  configs.back()["estimate"] = 1'000'000;
  const FlawedFamily family(configs);
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest first = Request("shape=16x16x16");
  Restrict(first, "x", {5});
  ASSERT_OK(Tune(*tuner, first));
  EXPECT_EQ(Statuses(Tune(*tuner, Request("shape=40x16x16")).value()).back(), "pruned");
  EXPECT_EQ(Statuses(Tune(*tuner, Request("shape=12x32x16")).value()).back(), "timed");
}

TEST_F(Tuning, TriesItsOwnWinnerAgainHoweverManyCameSince) {
  std::vector<Config> configs = Numbered(6, 0);
  configs.back()["estimate"] = 1'000'000;
  const FlawedFamily family(configs);
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest request = Request("shape=16x16x16");
  Restrict(request, "x", {5});
  ASSERT_OK_AND_ASSIGN(v1::TuneResult first, Tune(*tuner, request));
  v1::Winner& winner = *first.mutable_winner();
  winner.clear_scope();
  ASSERT_OK(store_->SaveSweep(winner, {}));
  winner.set_family("another");
  for (int n = 17; n < 100; ++n) {
    winner.mutable_problem()->set_shape(1, n);
    ASSERT_OK(store_->SaveSweep(winner, {}));
  }
  request.clear_scope();
  request.mutable_effort()->set_force(true);
  EXPECT_EQ(Statuses(Tune(*tuner, request).value()).back(), "timed");
}

TEST_F(Tuning, RetunesAfterAnUpgrade) {
  const FlawedFamily family({Config{}});
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult old, Tune(*Start({&family}), Request(kSmall)));
  EXPECT_FALSE(Start({&family})->IsStale(old.winner()));

  WrapCompiler(R"([ "$1" = --version ] && echo 'c++ 99.1' && exit)");
  const std::unique_ptr<Tuner> upgraded = Start({&family});
  EXPECT_TRUE(upgraded->IsStale(old.winner()));
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult fresh, Tune(*upgraded, Request(kSmall)));
  EXPECT_FALSE(fresh.cached());
  EXPECT_EQ(fresh.winner().compiler(), "c++ 99.1");
  EXPECT_TRUE(Tune(*upgraded, Request(kSmall)).value().cached());
}

TEST_F(Tuning, AWinnerIsStaleOnlyIfItsOwnSourcesOrItsTimingChanged) {
  const std::unique_ptr<Tuner> tuner = Start(BuiltInFamilies());
  v1::Winner winner = Tune(*tuner, Request("op=sum shape=64")).value().winner();
  winner.set_sources("of a release in which some kernel differed");
  EXPECT_FALSE(tuner->IsStale(winner));

  v1::Winner changed = winner;
  changed.set_own_sources(0, SourceDigest("an earlier text"));
  EXPECT_TRUE(tuner->IsStale(changed));
  v1::Winner unlisted = winner;
  unlisted.clear_own_sources();
  EXPECT_TRUE(tuner->IsStale(unlisted));
  v1::Winner timed_otherwise = winner;
  timed_otherwise.set_timing_method(v1::TIMING_METHOD_BEHIND_ANOTHER_KERNEL);
  EXPECT_TRUE(tuner->IsStale(timed_otherwise));
  winner.set_family("removed");
  EXPECT_TRUE(tuner->IsStale(winner));
}

TEST_F(Tuning, AScopeMayNameOneFamily) {
  const FlawedFamily quick({Config{}});
  const FlawedFamily slow({{{"sleep_ms", 30}}}, "slow");
  const FlawedFamily idle({}, "idle");
  const std::unique_ptr<Tuner> tuner = Start({&quick, &slow, &idle});
  const auto tune = [&](const std::string& family) {
    v1::TuneRequest request = Request(kSmall);
    request.mutable_scope()->set_family(family);
    return Tune(*tuner, request);
  };
  EXPECT_EQ(tune("").value().winner().family(), "flawed");
  EXPECT_EQ(tune("slow").value().winner().family(), "slow");
  EXPECT_THAT(tune("idle"), IsError(StatusCode::kFailedPrecondition, "does not serve"));
  EXPECT_THAT(tune("slw"), IsError(StatusCode::kInvalidArgument, "are flawed, slow"));
}

TEST_F(Tuning, RetunesOnlyWhatIsLessThoroughThanAskedFor) {
  const FlawedFamily family(Numbered(24, 0));
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest request = Request(kSmall);
  ASSERT_OK_AND_ASSIGN(v1::TuneResult result, Tune(*tuner, request));
  EXPECT_THAT(Statuses(result), Contains("pruned"));

  request.mutable_effort()->set_exhaustive(true);
  ASSERT_OK_AND_ASSIGN(result, Tune(*tuner, request));
  EXPECT_FALSE(result.cached());
  EXPECT_THAT(Statuses(result), Each("timed"));

  result.mutable_winner()->set_noisy(true);
  ASSERT_OK(store_->SaveSweep(result.winner(), {}));
  EXPECT_TRUE(Tune(*tuner, request).value().cached());
  EXPECT_TRUE(Tune(*tuner, Request(kSmall)).value().cached());
  request.mutable_effort()->set_force(true);
  EXPECT_FALSE(Tune(*tuner, request).value().cached());
}

TEST_F(Tuning, AWinnerOfTheRangeServesARequestAcrossIt) {
  const FlawedFamily family({Config{}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  ASSERT_OK(Tune(*tuner, Request("shape=20x16x32")));
  v1::TuneRequest request = Request("shape=23x16x32");
  request.set_across_range(true);
  ASSERT_OK_AND_ASSIGN(v1::TuneResult result, Tune(*tuner, request));
  EXPECT_TRUE(result.cached());
  EXPECT_EQ(result.winner().problem().shape(0), 20);

  result.mutable_winner()->mutable_plan()->mutable_needs()->mutable_rows()->set_most(23);
  ASSERT_OK(store_->SaveSweep(result.winner(), {}));
  EXPECT_FALSE(Tune(*tuner, request).value().cached());
  EXPECT_FALSE(Tune(*tuner, Request("shape=22x16x32")).value().cached());
}

TEST_F(Tuning, StopsAtTheBudgetWithTheBestSoFar) {
  const FlawedFamily family(Numbered(200, 100));
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest request = Request(kSmall);
  request.mutable_effort()->set_exhaustive(true);
  request.mutable_effort()->set_budget_seconds(1e-3);
  ASSERT_OK_AND_ASSIGN(v1::TuneResult result, Tune(*tuner, request));
  EXPECT_THAT(Statuses(result), Contains("timed").Times(1));
  EXPECT_EQ(result.trials(199).reason(), "the budget ran out");
  EXPECT_TRUE(result.winner().partial());
  EXPECT_FALSE(result.winner().exhaustive());
  EXPECT_EQ(result.winner().plan().needs().rows().least(), 20);
  EXPECT_EQ(result.winner().plan().needs().rows().most(), 20);

  request.set_across_range(true);
  request.mutable_effort()->set_exhaustive(false);
  request.mutable_effort()->set_budget_seconds(0.25);
  ASSERT_OK_AND_ASSIGN(result, Tune(*tuner, request));
  EXPECT_FALSE(result.cached());
  EXPECT_THAT(Statuses(result), Contains("timed").Times(testing::Le(3)));
  EXPECT_EQ(result.winner().plan().needs().rows().most(), 24);
}

TEST_F(Tuning, ChecksAWinnerOnPaddedOperandsAfterTheBudgetHasRunOut) {
  const FlawedFamily family({{{"flaw", kIgnoresPitch}, {"sleep_ms", 2}}, {{"sleep_ms", 2}}});
  v1::TuneRequest request = Request("shape=20x24x32");
  request.mutable_effort()->set_budget_seconds(1e-3);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start({&family}), request));
  EXPECT_THAT(Statuses(result), testing::ElementsAre("wrong_result", "timed"));
  EXPECT_EQ(result.winner().plan().needs().rows().most(), 20);
}

TEST_F(Tuning, NarrowsAPlanWhoseRangeDoesNotFitInMemory) {
  const FlawedFamily family({Config{}});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::TuneRequest request = Request("shape=1025x256x1 dtype=f32");  // Its range ends at 1536.
  request.mutable_effort()->set_memory_limit_bytes(2500 * kKiB);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*tuner, request));
  EXPECT_EQ(result.winner().plan().needs().rows().least(), 1025);
  EXPECT_EQ(result.winner().plan().needs().rows().most(), 1025);
  request.set_across_range(true);
  EXPECT_THAT(Tune(*tuner, request), IsError(StatusCode::kResourceExhausted, "to spare"));
}

TEST_F(Tuning, RestrictionsChooseTheCandidates) {
  const FlawedFamily tiled(
      {{{"stages", 2}, {"persistent", 0}}, {{"stages", 3}, {"persistent", 1}}});
  const FlawedFamily plain({{{"warps", 4}}}, "plain");
  const std::unique_ptr<Tuner> tuner = Start({&tiled, &plain});
  const auto tune = [&](const std::string& name, const std::vector<int>& values) {
    v1::TuneRequest request = Request(kSmall);
    Restrict(request, name, values);
    return Tune(*tuner, request);
  };
  EXPECT_EQ(tune("stages", {2, 3}).value().trials_size(), 2);
  EXPECT_EQ(tune("persistent", {1}).value().winner().config().at("stages"), 3);
  EXPECT_EQ(tune("persistent", {0}).value().trials(1).family(), "plain");
  EXPECT_EQ(tune("tma", {0}).value().trials_size(), 3);
  EXPECT_FALSE(Tune(*tuner, Request(kSmall)).value().cached());
  EXPECT_THAT(tune("stages", {7}), IsError(StatusCode::kFailedPrecondition, "they have 2,3"));
  EXPECT_THAT(tune("stage", {2}),
              IsError(StatusCode::kInvalidArgument, "persistent, stages, warps"));
}

TEST_F(Tuning, TheLibraryIsTheBaselineEvenWhereItCannotWin) {
  const FlawedFamily family({{{"stages", 2}, {"sleep_ms", 30}}});
  const FlawedFamily library({{{"choice", 0}}, {{"choice", 1}}}, "library");
  const std::unique_ptr<Tuner> tuner = Start({&family, &library});
  EXPECT_EQ(Tune(*tuner, Request(kSmall)).value().winner().family(), "library");

  v1::TuneRequest without = Request(kSmall);
  without.mutable_scope()->set_no_library(true);
  v1::TuneRequest restricted = Request(kSmall);
  Restrict(restricted, "stages", {2});
  for (const v1::TuneRequest& request : {without, restricted}) {
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*tuner, request));
    EXPECT_EQ(result.winner().family(), "flawed");
    EXPECT_GT(result.winner().library_time_us(), 0);
    EXPECT_EQ(result.trials_size(), 2);
  }
}

TEST_F(Tuning, ALibraryThatFailsSpoilsNothing) {
  const FlawedFamily family({{{"sleep_ms", 30}}});
  const FlawedFamily wrong({{{"flaw", kDropsLastKTile}}}, "library");
  ASSERT_OK_AND_ASSIGN(v1::TuneResult result, Tune(*Start({&family, &wrong}), Request(kSmall)));
  EXPECT_THAT(Statuses(result), ElementsAre("timed", "wrong_result"));

  const FlawedFamily narrow({{{"flaw", kNeedsFourRows}}}, "library");
  const std::unique_ptr<Tuner> tuner = Start({&family, &narrow});
  v1::TuneRequest request = Request("shape=12x8x8");
  ASSERT_OK_AND_ASSIGN(result, Tune(*tuner, request));
  EXPECT_EQ(result.winner().family(), "library");
  EXPECT_EQ(result.winner().plan().needs().rows().least(), 12);
  EXPECT_EQ(result.winner().plan().needs().rows().most(), 12);
  request.set_across_range(true);
  EXPECT_EQ(Tune(*tuner, request).value().winner().family(), "flawed");
}

TEST_F(Tuning, CompilesEachSourceOnceAndRemembersRejections) {
  const Path log = directory_.path() / "compiles";
  WrapCompiler(fmt::format("[ \"$1\" = --version ] || printf x >> '{}'", log.string()));
  const FlawedFamily family(
      {{{"stages", 2}}, {{"stages", 3}}, {{"variant", 13}}, {{"block_n", 5}}});
  v1::CompileRequest request;
  *request.mutable_problem() = ProblemOf(kSmall);
  request.set_arch("cpu");
  request.set_with_plans(true);
  for (const bool cached : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const v1::CompileResult result,
                         Start({&family})->Compile(request, {}, {}));
    EXPECT_EQ(result.cached(), cached);
    EXPECT_THAT(Statuses(result),
                ElementsAre("compiled", "compiled", "compile_failed", "indivisible"));
    EXPECT_THAT(result.trials(2).reason(), HasSubstr("variant 13 is unlucky"));
    EXPECT_EQ(result.plans().size(), 2);
    EXPECT_OK(store_->GetBinary(result.plans().at(1).binaries(0)));
    EXPECT_EQ(ReadFile(log).value(), "xx");
  }
}

TEST_F(Tuning, NamesWhatIsWrongWithARequest) {
  const std::unique_ptr<Tuner> tuner = Start({});
  v1::TuneRequest request = Request(kSmall);
  EXPECT_THAT(Tune(*tuner, request),
              IsError(StatusCode::kFailedPrecondition, "no kernel for gemm"));
  EXPECT_THAT(Tune(*tuner, Request(kSmall, "cuda:99")),
              IsError(StatusCode::kFailedPrecondition, "no device cuda:99"));
  EXPECT_THAT(Tune(*tuner, Request(kSmall, "tpu")), IsError(StatusCode::kInvalidArgument, "tpu"));

  const v1::Device cpu = tuner->Resolve(request.device()).value();
  *request.mutable_device()->mutable_like() = cpu;
  request.mutable_device()->mutable_like()->set_multiprocessors(9999);
  EXPECT_THAT(Tune(*tuner, request), IsError(StatusCode::kFailedPrecondition, "no device like"));
  request.mutable_effort()->set_budget_seconds(-1);
  EXPECT_THAT(Tune(*tuner, request), IsError(StatusCode::kInvalidArgument, "the budget is -1"));
  request.mutable_problem()->set_shape(1, 0);
  EXPECT_THAT(Tune(*tuner, request), IsError(StatusCode::kInvalidArgument, "N is 0"));
}

}  // namespace
}  // namespace gemmtune
