// The checks of prepacked weights and of layers catch the usual mistakes, which are made here in
// the CPU's kernels.
#include <cstring>

#include "tests/server/measure/fixture.h"

namespace gemmtune {
namespace {

struct Mistake {
  const char* name;
  const char* problem;
  const char* right;  // The CPU's kernel has this text,
  const char* wrong;  // which this replaces.
  int variant = 0;
  const char* fault = "elements are wrong";
  Packing packing = Packing::kContiguous;
};

constexpr const char* kWeight = "= weight;";
constexpr const char* kWeightInF16 = "= Number<kF16>::ToFloat(Number<kF16>::FromFloat(weight));";

constexpr auto kMistakes = std::to_array<Mistake>({
    {"ScaleOfTheNextGroup", "shape=4x40x512 weights=int4", "BlockScale(index, k + i + run)",
     "BlockScale(index, (k + i + run) ^ 128)"},
    {"ScaleOfALastBlockThatNDoesNotFill", "shape=4x130x256 weights=fp8_block quantize=1",
     "weights.BlockScale(index, k", "weights.BlockScale(Min(index, 127), k"},
    {"ScaleOfALastGroupThatKDoesNotFill", "shape=4x40x300 weights=nvfp4",
     "BlockScale(index, k + i + run)", "BlockScale(index, Min(k + i + run, 287))"},
    {"ZeroPointOfTheNextRow", "shape=4x40x256 weights=int4_zero", "weights.ZeroPoint(index,",
     "weights.ZeroPoint(index ^ 1,"},
    {"SwappedNibbles", "shape=4x40x256 weights=mxfp4", "weights.PositionOf(j)",
     "weights.PositionOf(j) ^ 1"},
    {"ColumnsInStoredOrder", "shape=4x40x256 weights=int4 act_order=1",
     "weights.TokenColumn(k + i)", "k + i"},
    {"DivisionByAZeroScale", "shape=4x40x256 weights=int8", "- zero) * scale",
     "- zero) * (scale * scale) / scale", 1},
    {"WeightsThatUnderflowF16", "shape=4x40x256 weights=fp8_row dtype=f16", kWeight, kWeightInF16,
     1},
    {"WeightsThatOverflowF16", "shape=4x40x256 weights=fp8_block dtype=f16", kWeight, kWeightInF16,
     2},
    {"AWrongScaleOfRoundedExperts",
     "op=experts shape=8x128x256 groups=4 top_k=2 weights=fp8_block quantize=1",
     "+= share * run[i]", "+= 0.85F * share * run[i]", 0, "the error's norm"},
    {"AWrongScaleOfExperts", "op=experts shape=8x128x256 groups=4 top_k=2", "+= share * run[i]",
     "+= 0.96F * share * run[i]", 0, "the error's norm"},
    {"AResidualWithTheResultsPitch", "shape=8x64x64 residual=1", "right(p.second.Row(row)",
     "right(p.second.data + row * p.out.pitch", 0, "elements are wrong", Packing::kAwkward},
    {"ARowCountedIn11Bits", "shape=2100x64x64 residual=1", "right(p.second.Row(row)",
     "right(p.second.Row(row % 2048)", 0, "the first at row 2048"},
    {"AGateWithoutItsLimits", "op=gated shape=8x256x256 activation=swiglu_clamped",
     "kSwigluLimit = 7", "kSwigluLimit = 70", 2},
    {"ExpertsWithoutTheirLimits",
     "op=experts shape=8x256x256 groups=4 top_k=2 bias=1 activation=swiglu_clamped",
     "kSwigluLimit = 7", "kSwigluLimit = 70", 4},
});

class Checks : public OperationsTest, public testing::WithParamInterface<Mistake> {};

TEST_P(Checks, Catch) {
  const Mistake& mistake = GetParam();
  const v1::Problem problem = ProblemOf(mistake.problem);
  MeasureContext measure = MeasureContextFor(problem);
  const auto mutate = [&](Source& source) {
    if (const size_t at = source.text.rfind(mistake.right); at != std::string::npos)
      source.text.replace(at, std::strlen(mistake.right), mistake.wrong);
  };
  const Candidate candidate = SomeCandidates(problem, 1, mutate).front();
  const auto test_case = TestCase::Make(measure, problem, mistake.packing, mistake.variant).value();
  EXPECT_THAT(FaultOf(candidate, *test_case), testing::HasSubstr(mistake.fault));
}

INSTANTIATE_TEST_SUITE_P(, Checks, testing::ValuesIn(kMistakes),
                         [](const testing::TestParamInfo<Mistake>& each) {
                           return each.param.name;
                         });

}  // namespace
}  // namespace gemmtune
