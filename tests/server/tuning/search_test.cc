// The search and its forecast, on made-up times.
#include "server/tuning/search.h"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <functional>
#include <set>

#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

// A candidate's binary is its "tile". Those on order arrive one at a time, when they are awaited.
class Tiles final : public BinaryProvider {
 public:
  State StateOf(const Candidate& candidate) override {
    const int tile = candidate.config.at("tile");
    if (stored.contains(tile)) return State::kReady;
    return std::ranges::count(ordered, tile) > 0 ? State::kOrdered : State::kMissing;
  }
  int Order(const Candidate& candidate) override {
    ordered.push_back(candidate.config.at("tile"));
    return 1;
  }
  void Hasten(const Candidate& candidate) override { hastened.insert(candidate.config.at("tile")); }

  void Deliver() {
    stored.insert(ordered.at(0));
    ordered.pop_front();
    ++deliveries;
  }

  std::set<int> stored;
  std::set<int> hastened;
  std::deque<int> ordered;
  int deliveries = 0;
};

// 30 tiles by 20 stage counts. The model likes (5, 5), and the truth (9, 14).
class Searching : public testing::Test {
 protected:
  Searching() { Reset(); }

  void Reset(int stages_of_default = 5) {
    candidates_.clear();
    tried_.clear();
    tiles_ = Tiles();
    AddFamily(family_, /*first_tile=*/0, /*slowness=*/1);
    At(5, stages_of_default).is_baseline = true;
  }

  static double Distance(const Config& config, int tile, int stages) {
    return std::abs(config.at("tile") % 30 - tile) + std::abs(config.at("stages") - stages);
  }

  void AddFamily(const Family& family, int first_tile, double slowness) {
    for (int tile = first_tile; tile < first_tile + 30; ++tile) {
      for (int stages = 0; stages < 20; ++stages) {
        candidates_.push_back({.family = &family, .config = {{"tile", tile}, {"stages", stages}}});
        Candidate& candidate = candidates_.back();
        candidate.trial.set_estimate_us(slowness * (10 + Distance(candidate.config, 5, 5) / 10));
      }
    }
  }

  Candidate& At(int tile, int stages) { return candidates_.at(tile * 20 + stages); }
  void StoreAll() {
    for (int tile = 0; tile < 30; ++tile) tiles_.stored.insert(tile);
  }

  // Returns the best candidate found.
  Config Run(bool exhaustive = false) {
    Search search(candidates_, limits_, exhaustive, tiles_);
    search.Begin();
    for (Search::Move move = search.Next(); !move.done(); move = search.Next()) {
      if (move.wait) {
        tiles_.Deliver();
        continue;
      }
      Candidate& candidate = *move.candidate;
      EXPECT_EQ(tiles_.StateOf(candidate), BinaryProvider::State::kReady);
      EXPECT_TRUE(limits_.compiles_while_timing || tiles_.ordered.empty());
      candidate.first_micros = truth_(candidate);
      candidate.trial.set_status(v1::TRIAL_STATUS_TIMED);
      candidate.trial.set_time_us(candidate.first_micros);
      tried_.push_back(&candidate);
    }
    return std::ranges::min(tried_, {}, &Candidate::first_micros)->config;
  }

  static double AsEstimated(const Candidate& candidate) { return candidate.trial.estimate_us(); }

  const FlawedFamily family_{{}};
  const FlawedFamily other_family_{{}};
  SearchLimits limits_ = SearchLimits::For(TypicalDevice("sm_90").value(), 16);
  std::function<double(const Candidate&)> truth_ = [](const Candidate& candidate) {
    return 10 + Distance(candidate.config, 9, 14) / 10;
  };
  std::vector<Candidate> candidates_;
  Tiles tiles_;
  std::vector<const Candidate*> tried_;
};

TEST_F(Searching, FindsTheBestDespiteAPoorModel) {
  StoreAll();
  EXPECT_EQ(Run(), (Config{{"tile", 9}, {"stages", 14}}));
  EXPECT_EQ(tried_.front(), &At(5, 5));
  EXPECT_LE(tried_.size(), limits_.most_trials);
}

TEST_F(Searching, FindsTheBestFromAnEmptyStore) {
  EXPECT_EQ(Run(), (Config{{"tile", 9}, {"stages", 14}}));
  EXPECT_LE(tiles_.deliveries, limits_.batch_binaries);
}

TEST_F(Searching, CompilesNoMoreThanItsBatches) {
  limits_.batch_binaries = 2;
  truth_ = [](const Candidate& c) {
    return 100.0 - 3 * c.config.at("tile") + c.config.at("stages");
  };
  Run();
  EXPECT_EQ(tiles_.stored.size() + tiles_.ordered.size(), 4);
}

TEST_F(Searching, TriesACandidateThatIsNotWorthCompilingOnlyIfItsBinaryIsThere) {
  tiles_.stored = {8};
  for (Candidate& candidate : candidates_) candidate.worth_compiling = &candidate == &At(5, 5);
  EXPECT_EQ(Run().at("tile"), 8);
  EXPECT_EQ(tiles_.stored, (std::set{5, 8}));
  EXPECT_THAT(tiles_.ordered, testing::IsEmpty());
}

TEST_F(Searching, DoesNotWaitForBinariesThatPromiseNothing) {
  truth_ = AsEstimated;
  for (int tile = 0; tile < 20; ++tile) tiles_.stored.insert(tile);
  EXPECT_EQ(Run(), At(5, 5).config);
  EXPECT_EQ(tiles_.deliveries, 0);
  EXPECT_THAT(tiles_.ordered, testing::Not(testing::IsEmpty()));
}

TEST_F(Searching, WaitsAgainForASmallGainOnlyIfTheDefaultIsBeaten) {
  truth_ = AsEstimated;
  limits_.worth_waiting = 0.02;
  const auto deliveries = [&](int stages_of_default) {
    Reset(stages_of_default);
    EXPECT_EQ(Run(), At(5, 5).config);
    return tiles_.deliveries;
  };
  EXPECT_LT(deliveries(5), deliveries(9));
}

TEST_F(Searching, TriesSmallerGainsPastItsMostTrialsOnceItHasWaited) {
  truth_ = AsEstimated;
  limits_.most_trials = 1;
  const auto trials = [&](bool waits) {
    Reset();
    for (Candidate& candidate : candidates_) candidate.worth_compiling = candidate.is_baseline;
    if (!waits) tiles_.stored = {5};
    Run();
    return tried_.size();
  };
  EXPECT_GT(trials(/*waits=*/true), trials(/*waits=*/false));
}

TEST_F(Searching, HastensAnAwaitedBinaryWhileItTriesOthers) {
  StoreAll();
  tiles_.stored.erase(5);
  Search search(candidates_, limits_, /*exhaustive=*/false, tiles_);
  search.Begin();
  EXPECT_NE(search.Next().candidate, nullptr);
  EXPECT_THAT(tiles_.hastened, testing::Contains(5));
}

TEST_F(Searching, DoubtsEstimatesAgainstATimeThatTaughtNothing) {
  const std::vector<Candidate*> one = {&At(5, 5)};
  const SurrogateModel model(one);
  const double best = model.Micros(0) / 1.5;
  EXPECT_GT(model.Gain(0, best, /*measured=*/true), limits_.worth_waiting);
  EXPECT_LT(model.Gain(0, best, /*measured=*/false), limits_.worth_waiting);
}

TEST_F(Searching, SpendsNothingOnAFamilyThatIsFarBehind) {
  truth_ = AsEstimated;
  AddFamily(other_family_, /*first_tile=*/30, /*slowness=*/1.5);
  Run();
  EXPECT_THAT(tiles_.stored, testing::Each(testing::Lt(30)));
  EXPECT_THAT(tiles_.ordered, testing::Each(testing::Lt(30)));
}

TEST_F(Searching, FindsAFamilyThatItsModelUnderrates) {
  AddFamily(other_family_, /*first_tile=*/30, /*slowness=*/1.15);
  truth_ = [&](const Candidate& c) { return AsEstimated(c) / (c.family == &family_ ? 1 : 1.3); };
  StoreAll();
  EXPECT_EQ(Run(), (Config{{"tile", 35}, {"stages", 5}}));
}

TEST_F(Searching, TriesTheWinnersOfSimilarProblemsAfterTheDefault) {
  StoreAll();
  At(29, 0).won_nearby = true;
  Run();
  EXPECT_EQ(tried_.at(1), &At(29, 0));
}

TEST_F(Searching, TriesFewWhenALaunchIsSlow) {
  StoreAll();
  truth_ = [](const Candidate& c) { return 1e4 * (10 + Distance(c.config, 9, 14) / 10); };
  Run();
  EXPECT_LE(tried_.size(), 2 * limits_.least_trials);
}

TEST_F(Searching, TimesNothingOnACpuWhileCompilersRun) {
  v1::Device cpu;
  cpu.set_backend(v1::BACKEND_CPU);
  limits_ = SearchLimits::For(cpu, 2);
  Run();
  EXPECT_GT(tiles_.deliveries, 1);
}

TEST_F(Searching, TriesAllWhenExhaustive) {
  Run(/*exhaustive=*/true);
  EXPECT_EQ(tried_.size(), 600);
}

TEST_F(Searching, ATimeCorrectsTheForecastsOfItsNeighboursMost) {
  AddFamily(other_family_, /*first_tile=*/30, /*slowness=*/1);
  const std::vector<Candidate*> some = {&At(8, 8), &At(9, 8), &At(1, 1), &At(38, 8)};
  SurrogateModel model(some);
  model.Learn(0, 2 * some[0]->trial.estimate_us());
  std::vector<double> factors(some.size());
  for (size_t i = 0; i < some.size(); ++i) {
    factors[i] = model.Micros(i) / some[i]->trial.estimate_us();
  }
  EXPECT_NEAR(factors.front(), 2, 0.01);
  EXPECT_GT(factors[0], factors[1]);
  EXPECT_GT(factors[1], factors[2]);
  EXPECT_GT(factors[2], factors[3]);
  EXPECT_GT(factors[3], 1.5);
}

}  // namespace
}  // namespace gemmtune
