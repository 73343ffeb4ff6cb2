// Random candidates of random problems, on emulated waves of 64 and of 32. DRAWS says how many.
#include "tests/emulator/fixture.h"
#include "tests/support/draws.h"

namespace gemmtune {
namespace {

class PortableEmulated : public OnEachArch {
 protected:
  // It first makes `changes` to the candidate.
  void ExpectAnyCandidate(const std::string& problem, const Config& changes = {}) {
    ASSERT_OK_AND_ASSIGN(const Target target, EmulatedTarget(arch(), problem));
    const std::vector<Choice> choices = ListChoices(target);
    ASSERT_FALSE(choices.empty()) << problem;
    Choice choice = choices[draws_.Below(std::ssize(choices))];
    for (const auto& [name, value] : changes) choice.config.at(name) = value;
    EXPECT_OK(Emulate(target, choice)) << problem << " by " << choice.Describe();
  }

  Draws draws_{static_cast<uint32_t>(arch().size() + DRAWS)};
};

INSTANTIATE_TEST_SUITE_P(Waves, PortableEmulated, testing::Values("gfx942", "gfx1201"),
                         [](const auto& test) { return test.param; });

// Only tensors of gigabytes are offered 64-bit indices, so those are asked for.
TEST_P(PortableEmulated, SumsAnyShape) {
  for (int i = 0; i < DRAWS; ++i) ExpectAnyCandidate(draws_.Sum(200'000), {{"wide", i % 4 / 3}});
}

TEST_P(PortableEmulated, SumsAFoldedMatrixThatEndsInsideAVector) {
  const Config fold = {{"vector", 8}};
  EXPECT_OK(EmulateFirst(arch(), "op=sum shape=1001x3 dims=0 dtype=bf16", fold));
  EXPECT_OK(EmulateFirst(arch(), "op=sum shape=67x258 dims=0 dtype=bf16", fold));
}

TEST_P(PortableEmulated, SumsSeveralShortRunsInAThread) {
  EXPECT_OK(EmulateFirst(arch(), "op=sum shape=3001x11 dims=1", {{"vector", 4}, {"targets", 4}}));
}

TEST_P(PortableEmulated, ShufflesAnyShape) {
  for (int i = 0; i < DRAWS / 2; ++i) ExpectAnyCandidate(draws_.Shuffle(30'000));
}

}  // namespace
}  // namespace gemmtune
