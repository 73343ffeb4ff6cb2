// The binaries that are compiled for a range's alternates. The range is from 33 to 48 rows.
#include "server/tuning/range_survey.h"

#include <set>

#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Surveying : public testing::Test {
 protected:
  // Each variant is a binary.
  void List(int variant, int block_m, int estimate) {
    configs_.push_back({{"variant", variant}, {"block_m", block_m}, {"estimate", estimate}});
  }

  std::set<int> VariantsOrderedAhead(bool background = false) {
    const FlawedFamily family(configs_);
    const Families families = {&family};
    Toolchain toolchain;
    toolchain.device.set_backend(v1::BACKEND_CPU);
    const TemporaryDirectory directory = Scratch();
    const std::unique_ptr<Store> store = Store::Open(directory.path() / "store.db").value();
    CompilePool pool(*store, 1, 60);
    RangeSurvey survey(families, target_, v1::Scope::default_instance(), background, {});
    survey.OrderAhead(pool, toolchain);
    survey.shortlists();
    std::set<int> variants;
    for (const Config& config : configs_) {
      if (pool.Find(pool.KeyOf(toolchain, family.Sources(target_, config)[0])) != nullptr)
        variants.insert(config.at("variant"));
    }
    return variants;
  }

  // They come in the order of their estimates.
  std::vector<int> VariantsWorthCompilingAt(int64_t rows) {
    const FlawedFamily family(configs_);
    const Families families = {&family};
    RangeSurvey survey(families, target_, v1::Scope::default_instance(), /*background=*/false, {});
    std::vector<int> variants;
    for (const Candidate& candidate : survey.shortlists().at(rows)) {
      if (candidate.worth_compiling) variants.push_back(candidate.config.at("variant"));
    }
    return variants;
  }

  // The low tile is the best for up to 40 rows, and the worst for more.
  void ListALowTileAndFourTallOnes() {
    List(0, 40, 42);
    for (int variant = 1; variant <= 4; ++variant) List(variant, 48, 60 + variant);
  }

  std::vector<Config> configs_;
  Target target_ = {TypicalDevice("sm_90").value(), ProblemOf("shape=47x16x32")};
};

TEST_F(Surveying, OrdersTheThreeBestBinariesOfEachCellAhead) {
  ListALowTileAndFourTallOnes();
  EXPECT_THAT(VariantsOrderedAhead(), ElementsAre(0, 1, 2, 3));
}

TEST_F(Surveying, OrdersNothingAheadInTheBackground) {
  ListALowTileAndFourTallOnes();
  EXPECT_THAT(VariantsOrderedAhead(/*background=*/true), IsEmpty());
}

TEST_F(Surveying, CountsCandidatesThatShareABinaryOnce) {
  for (const int estimate : {50, 51, 52}) List(0, 48, estimate);
  for (int variant = 1; variant <= 3; ++variant) List(variant, 48, 60 + variant);
  EXPECT_THAT(VariantsOrderedAhead(), ElementsAre(0, 1, 2));
  EXPECT_THAT(VariantsWorthCompilingAt(48), ElementsAre(0, 0, 0, 1, 2));
}

TEST_F(Surveying, LetsACellWaitForABinaryThatIsCompiledForAnother) {
  ListALowTileAndFourTallOnes();
  EXPECT_THAT(VariantsWorthCompilingAt(40), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(VariantsWorthCompilingAt(48), ElementsAre(1, 2, 3, 0));
}

TEST_F(Surveying, OnACpuOrdersNothingAheadAndRulesNothingOut) {
  ListALowTileAndFourTallOnes();
  target_.device.set_backend(v1::BACKEND_CPU);
  EXPECT_THAT(VariantsOrderedAhead(), IsEmpty());
  EXPECT_THAT(VariantsWorthCompilingAt(48), ElementsAre(1, 2, 3, 4, 0));
}

}  // namespace
}  // namespace gemmtune
