// What a user's kernel is timed beside.
#include <vector>

#include "kernels_src/families.h"
#include "server/tuning/tuning_target.h"
#include "tests/server/tuning/fixture.h"

namespace gemmtune {
namespace {

TEST(Rivals, IncludeAWinnerWhoseTileWasFittedToOtherRows) {
  const v1::Device device = TypicalDevice("sm_90").value();
  const Target tuned = {device, ProblemOf("shape=520x3584x3584")};
  const Target asked = {device, ProblemOf("shape=760x3584x3584")};
  const Family& family = HopperFewRowsFamily();
  const Config config = family.Candidates(tuned).front();
  ASSERT_THAT(family.Candidates(asked), testing::Not(testing::Contains(config)));
  v1::Winner winner;
  *winner.mutable_problem() = tuned.problem;
  winner.set_family(family.name());
  winner.mutable_config()->insert(config.begin(), config.end());

  std::vector<Candidate> rivals;
  AddRivals({&family}, winner, asked, rivals);
  ASSERT_EQ(rivals.size(), 1);
  EXPECT_EQ(rivals[0].config, config);
  EXPECT_TRUE(rivals[0].is_rival);
  EXPECT_FALSE(rivals[0].may_win);
}

}  // namespace
}  // namespace gemmtune
