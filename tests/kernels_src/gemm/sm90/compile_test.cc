// What the compiler makes of a sample of the Hopper sources.
#include <set>

#include "kernels_src/families.h"
#include "tests/kernels_src/gemm/sm90/fixture.h"

namespace gemmtune {
namespace {

using testing::IsEmpty;

class HopperCompiler : public HopperTest {
 protected:
  static StatusOr<v1::CompileResult> Compile(Tuner& tuner, const std::string& problem,
                                             const std::string& restrictions) {
    v1::CompileRequest request;
    *request.mutable_problem() = ProblemOf(problem);
    *request.mutable_scope() = ScopeOf(restrictions);
    request.set_arch("sm_90");
    return tuner.Compile(request, {}, nullptr);
  }
};

struct Sample {
  const char* name;
  const char* problem;
  const char* restrictions;
};

// Between them these take every branch of the sources, in both families.
const std::vector<Sample> kSamples = {
    {"Bf16", "shape=256x512x512", "block_m=128 block_n=256 tma=1"},
    {"F16WithBias", "shape=256x512x512 dtype=f16 bias=1", "block_m=128 block_n=128 tma=1"},
    {"TallTiles", "shape=1344x3072x512", "block_m=168,256 block_n=256,192 split_k=1 tma=1"},
    {"Residual", "shape=192x4096x512 bias=1 residual=1", "block_m=192 block_n=128 split_k=1 tma=1"},
    {"OneRow", "shape=1x512x512", "block_n=64 tma=1"},
    {"OddWidth", "shape=256x511x512", "block_m=128 block_n=144,192 ping_pong=0 tma=1"},
    {"Unaligned", "shape=256x512x511", "block_m=128 block_n=128 ping_pong=0"},
    {"Nn", "shape=256x512x512 layout=nn", "block_m=128 block_n=128 ping_pong=0"},
    {"TnToF32", "shape=256x512x512 layout=tn out_dtype=f32 bias=1",
     "block_m=128 block_n=96,64 ping_pong=0"},
    {"TtRealigned", "shape=255x511x512 layout=tt out_dtype=f32", "block_m=128 block_n=256"},
    {"Fp8", "op=fp8_rowwise shape=256x512x516 bias=1", "block_m=128 block_n=256"},
    {"Fp8Precise", "op=fp8_rowwise shape=256x512x512 precise=1", "block_m=128 block_n=64 tma=1"},
    {"Stacked", "op=fp8_grouped_stacked shape=512x512x512 groups=4",
     "block_m=128 block_n=256 tma=1"},
    {"Dynamic", "op=fp8_grouped_dynamic shape=256x512x511 groups=4", "block_m=128 block_n=256"},
};

class HopperSources : public HopperCompiler, public testing::WithParamInterface<Sample> {};

TEST_P(HopperSources, CompileWithNoLostPerformance) {
  const std::unique_ptr<Tuner> tuner = Start({&HopperManyRowsFamily(), &HopperFewRowsFamily()});
  ASSERT_OK_AND_ASSIGN(const v1::CompileResult result,
                       Compile(*tuner, GetParam().problem, GetParam().restrictions));

  std::set<std::string> families;
  for (const v1::Trial& trial : result.trials()) {
    ASSERT_NE(trial.status(), v1::TRIAL_STATUS_COMPILE_FAILED) << trial.reason();
    if (trial.status() != v1::TRIAL_STATUS_COMPILED) continue;
    families.insert(trial.family());
    EXPECT_GT(trial.resources().registers(), 0);
    EXPECT_THAT(trial.resources().notes(), IsEmpty());
  }
  EXPECT_EQ(families.size(), RowsOf(ProblemOf(GetParam().problem)) == 1 ? 1 : 2);
}

INSTANTIATE_TEST_SUITE_P(All, HopperSources, testing::ValuesIn(kSamples),
                         [](const auto& sample) { return sample.param.name; });

TEST_F(HopperCompiler, MxSourcesCompileWithNoLostPerformance) {
  const std::unique_ptr<Tuner> tuner = Start({&HopperPackedFamily(), &HopperManyRowsFamily()});
  for (const auto& [problem, restrictions] :
       {std::pair{"shape=16x512x512", "block_n=128"},
        {"shape=1x512x512 dtype=mxfp6_e2m3 weight_only=1 out_dtype=bf16", "block_n=256"},
        {"shape=2048x512x512 dtype=mxfp6_e3m2", "block_m=128 block_n=256 tma=1"}}) {
    ASSERT_OK_AND_ASSIGN(const v1::CompileResult result,
                         Compile(*tuner, fmt::format("op=mx_gemm {}", problem), restrictions));
    for (const v1::Trial& trial : result.trials()) {
      ASSERT_EQ(trial.status(), v1::TRIAL_STATUS_COMPILED) << trial.reason();
      EXPECT_EQ(trial.resources().spill_bytes(), 0);
      EXPECT_THAT(trial.resources().notes(), IsEmpty());
    }
  }
}

TEST_F(HopperCompiler, TwoCtasOfFourBitWeightsShareAnSmWithoutSpilling) {
  const std::unique_ptr<Tuner> tuner = Start({&HopperMixedFamily()});
  for (const char* weights : {"int4", "int4_zero", "mxfp4", "nvfp4"}) {
    ASSERT_OK_AND_ASSIGN(const v1::CompileResult result,
                         Compile(*tuner, fmt::format("shape=64x28672x4096 weights={}", weights),
                                 "block_m=64 block_n=128 split_k=1"));
    for (const v1::Trial& trial : result.trials()) {
      ASSERT_EQ(trial.status(), v1::TRIAL_STATUS_COMPILED) << trial.reason();
      // Each has ten warps, whose registers are handed out in eights.
      EXPECT_LE(trial.resources().registers(), 96) << weights;
      EXPECT_EQ(trial.resources().spill_bytes(), 0) << weights;
    }
  }
}

}  // namespace
}  // namespace gemmtune
