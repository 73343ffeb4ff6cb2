// Many candidates of each operation. Each value of each parameter is run at least once.
#include <algorithm>
#include <random>
#include <set>

#include "tests/emulator/fixture.h"

namespace gemmtune {
namespace {

class EmulatedCandidates : public OnEachArch {
 protected:
  static void ExpectEachValue(const std::string& problem, const std::string& only_family = "") {
    ASSERT_OK_AND_ASSIGN(const Target target, EmulatedTarget(arch(), problem));
    std::vector<Choice> choices = ListChoices(target);
    std::erase_if(choices, [&](const Choice& choice) {
      return !only_family.empty() && choice.family->name() != only_family;
    });
    ASSERT_FALSE(choices.empty()) << problem;
    std::shuffle(choices.begin() + 1, choices.end(), std::mt19937(choices.size()));
    std::set<Config::value_type> seen;
    for (const Choice& choice : choices) {
      const size_t before = seen.size();
      seen.insert(choice.config.begin(), choice.config.end());
      if (seen.size() == before) continue;
      EXPECT_OK(Emulate(target, choice)) << problem << " by " << choice.Describe();
    }
  }
};
FOR_EACH_ARCH(EmulatedCandidates);

TEST_P(EmulatedCandidates, Gemm) {
  ExpectEachValue("shape=256x256x256");
  ExpectEachValue("shape=9x150x2100 dtype=f16 bias=1");
  ExpectEachValue("shape=1x1x1");
  ExpectEachValue("shape=70x133x150 dtype=f32 layout=tn bias=1");
}

TEST_P(EmulatedCandidates, TransposedGemm) {
  ExpectEachValue("shape=150x141x275 layout=tn out_dtype=f32");
  ExpectEachValue("shape=30x136x600 layout=nn batch=3");
  ExpectEachValue("shape=72x70x264 layout=tt dtype=f16");
}

TEST_P(EmulatedCandidates, MxGemm) {
  ExpectEachValue("op=mx_gemm dtype=mxfp4 shape=140x133x608");
  ExpectEachValue("op=mx_gemm dtype=mxfp6_e3m2 shape=20x133x1120 align=1,1,2");
  ExpectEachValue("op=mx_gemm dtype=mxfp6_e2m3 shape=64x128x512 weight_only=1");
}

TEST_P(EmulatedCandidates, TheFiveMxTiles) {
  for (const std::string type : {"mxfp4", "mxfp6_e2m3"}) {
    const std::string problem = "op=mx_gemm shape=130x133x544 dtype=" + type;
    for (const int block_k : {256, 128, 64}) {
      EXPECT_OK(
          EmulateFirst(arch(), problem,
                       {{"block_m", 128}, {"block_n", 128}, {"block_k", block_k}, {"warps", 8}}));
    }
    EXPECT_OK(EmulateFirst(arch(), problem,
                           {{"block_m", 64}, {"block_n", 128}, {"block_k", 64}, {"warps", 4}}));
    EXPECT_OK(EmulateFirst(
        arch(), problem,
        {{"block_m", 128}, {"block_n", 128}, {"block_k", 64}, {"warps", 4}, {"stages", 1}}));
  }
}

TEST_P(EmulatedCandidates, Sum) {
  for (const std::string problem :
       {"shape=100003", "shape=300x257 dims=1 dtype=bf16", "shape=3000x24 dims=0 dtype=f16",
        "shape=1001x7 dims=0", "shape=5x33x3x17x6 dims=1,3",
        "shape=6x5x40x3x9 dims=0,2,4 align=4,4,4", "shape=5000x1 dims=1"}) {
    ExpectEachValue("op=sum " + problem);
  }
}

TEST_P(EmulatedCandidates, IndexShuffle) {
  for (const std::string problem : {"shape=1x1", "shape=700x16 top_k=2", "shape=70x1024 top_k=16",
                                    "shape=130x321 top_k=8 dtype=f32"}) {
    ExpectEachValue("op=index_shuffle " + problem);
  }
}

TEST(EmulatedSplit, GivesTheSameBitsAHundredTimes) {
  ASSERT_OK_AND_ASSIGN(const Target target, EmulatedTarget("gfx942", "shape=64x64x4096"));
  const std::vector<Choice> choices = ListChoices(target, {{"split_k", 4}});
  ASSERT_FALSE(choices.empty());
  EXPECT_OK(EmulateRepeatedly(target, choices.front(), 100));
}

class EmulatedFp8Candidates : public EmulatedCandidates {};
INSTANTIATE_TEST_SUITE_P(Amd, EmulatedFp8Candidates, testing::Values("gfx942", "gfx950", "gfx1201"),
                         [](const auto& test) { return test.param; });

TEST_P(EmulatedFp8Candidates, Rowwise) {
  ExpectEachValue("op=fp8_rowwise shape=150x141x531 bias=1");
  ExpectEachValue("op=fp8_rowwise shape=16x128x2048 precise=1");
}

TEST_P(EmulatedFp8Candidates, Grouped) {
  ExpectEachValue("op=fp8_grouped_dynamic groups=5 shape=70x133x531");
  ExpectEachValue("op=fp8_grouped_stacked groups=4 shape=300x133x531");
  // More groups than a wave has lanes.
  ExpectEachValue("op=fp8_grouped_dynamic groups=70 shape=5x24x144 no_zero_output=1");
  ExpectEachValue("op=fp8_grouped_stacked groups=70 shape=200x24x144");
}

// One architecture stands for all of NVIDIA's, as the source is the same. It has the most shared
// memory.
class EmulatedAmpereCandidates : public EmulatedCandidates {};
INSTANTIATE_TEST_SUITE_P(Nvidia, EmulatedAmpereCandidates, testing::Values("sm_100"),
                         [](const auto& test) { return test.param; });

TEST_P(EmulatedAmpereCandidates, Products) {
  for (const char* problem :
       {"shape=1x1x1", "shape=9x150x2104 dtype=f16 bias=1", "shape=150x141x275 layout=tn",
        "shape=30x136x602 layout=nn batch=3 out_dtype=f32",
        "shape=7x70x600 layout=tt align=16,16,16",
        "op=fp8_rowwise shape=150x141x531 bias=1 precise=1",
        "op=fp8_grouped_dynamic groups=5 shape=70x132x528",
        "op=fp8_grouped_stacked groups=70 shape=200x24x144",
        "op=mx_gemm dtype=mxfp6_e3m2 shape=20x133x1120 weight_only=1 align=2,1,2"}) {
    ExpectEachValue(problem, "ampere_mma");
  }
}

}  // namespace
}  // namespace gemmtune
