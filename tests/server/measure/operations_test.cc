// Every family that takes a seeded random problem agrees with the runner's reference, and slight
// mistakes do not.
#include "ops/gemm_spellings.h"
#include "ops/names.h"
#include "tests/server/measure/fixture.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;

constexpr int kProblems = kOnCpu ? 30 : 6;

struct Spelled {
  GemmSpelling spelling;
  v1::DataType input;
};

std::vector<Spelled> EverySpellingAndFormat() {
  std::vector<Spelled> all;
  for (const GemmSpelling& spelling : spellings::kAll) {
    if (spelling.op >= v1::OPERATION_LINEARS) continue;  // See layers_test.cc.
    for (const Format& format : spelling.inputs) all.push_back({spelling, format.element});
  }
  return all;
}

class EveryFamily : public OperationsTest, public testing::WithParamInterface<Spelled> {
 protected:
  // The field gets a value other than its default. Any that is not listed here is a flag.
  std::string Setting(const std::string& field) {
    if (field == "layout") return "layout=" + OneOf({"nn", "tn", "tt"});
    return field + (field == "batch" ? "=3" : "=1");
  }
};

// The specs come from the table of spellings, so a new format or field is covered from the start.
// Each is tried without its optional fields, with a random half of them, and with all.
TEST_P(EveryFamily, DeclinesOrIsRight) {
  const auto& [spelling, input] = GetParam();
  random_.seed(100 * spelling.op + input);
  for (const v1::DataType result : spelling.results) {
    for (const unsigned halves : {0, 1, 2}) {
      const int64_t m = Extent(halves == 1 ? 300 : 32);
      const int64_t n = Extent(300);
      const int64_t k = 32 * Extent(40);
      std::string text =
          fmt::format("op={} shape={}x{}x{} dtype={} out_dtype={}", NameOf(spelling.op), m, n, k,
                      NameOf(input), NameOf(result == GemmSpelling::kOwnType ? input : result));
      for (const std::string& field : Split(spelling.fields, " ")) {
        if (field == "groups") {
          text += fmt::format(" groups={}", Extent(9));
        } else if (random_() % 2 < halves) {
          text += " " + Setting(field);
        }
      }
      ExpectRight(text);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryFamily, testing::ValuesIn(EverySpellingAndFormat()),
                         [](const testing::TestParamInfo<Spelled>& each) {
                           return NameOf(each.param.spelling.op) + "_" + NameOf(each.param.input);
                         });

TEST_F(OperationsTest, MxGemmsAreRight) {
  for (int i = 0; i < kProblems; ++i) {
    const std::array types = {"mxfp4", "mxfp6_e2m3 out_dtype=bf16", "mxfp6_e3m2"};
    const int64_t m = Extent(300);
    const int64_t n = Extent(300);
    const int64_t k = 32 * Extent(40);
    ExpectRight(fmt::format("op=mx_gemm shape={}x{}x{} dtype={} weight_only={} {}", m, n, k,
                            types[i % 3], i % 2, OneOf({"", "", "align=2,1,2"})));
  }
  if (!kOnCpu) return;
  constexpr int kDepth = 19;
  EXPECT_THAT(FaultWith("op=mx_gemm shape=4x8x4096", 0, kDepth, 4096 - 32), HasSubstr("are wrong"));
  // Every row then has the scales of the first, which has no NaN.
  constexpr int kScalePitch = 13;
  EXPECT_THAT(FaultWith("op=mx_gemm shape=1x2x32", 1, kScalePitch, 0),
              HasSubstr("1 of 2 elements are wrong, the first at row 0, column 1"));
}

TEST_F(OperationsTest, ShufflesAreRight) {
  ExpectRight("op=index_shuffle shape=70x1024 top_k=16");
  for (int i = 0; i < kProblems; ++i) {
    const int64_t experts = Extent(300);
    const int64_t top_k = 1 + random_() % std::min<int64_t>(experts, 16);
    ExpectRight(fmt::format("op=index_shuffle shape={}x{} top_k={} dtype={}", Extent(600), experts,
                            top_k, i % 2 == 0 ? "bf16" : "f32"));
  }
  if (!kOnCpu) return;
  constexpr int kExpertStart = 11;
  EXPECT_THAT(FaultWith("op=index_shuffle shape=50x9", 4, kExpertStart, 0),
              testing::AllOf(HasSubstr("in expert_indices"), HasSubstr("in token_indices")));
}

TEST_F(OperationsTest, SumsAreRight) {
  for (const char* text : {"shape=1", "shape=37x1 dims=1", "shape=9000x3 dims=0",
                           "shape=3x2100 dims=0", "shape=2x20001 dims=1"}) {
    ExpectRight(fmt::format("op=sum {}", text));
  }
  for (int i = 0; i < 2 * kProblems; ++i) {
    const int rank = 1 + i % 5;
    std::vector<int64_t> shape;
    std::vector<int> dims;
    for (int d = 0; d < rank; ++d) {
      shape.push_back(1 + Extent(std::array{20000, 300, 80, 40, 20}[rank - 1]));
      if ((d + i / 5) % 2 == 0 || rank == 1) dims.push_back(d);
    }
    ExpectRight(fmt::format("op=sum shape={} dims={} dtype={} {}", fmt::join(shape, "x"),
                            fmt::join(dims, ","), std::array{"f32", "bf16", "f16"}[i % 3],
                            OneOf({"", "align=4,4,4"})));
  }
  if (!kOnCpu) return;
  constexpr int kRows = 3;
  EXPECT_THAT(FaultWith("op=sum shape=3000000", 1, kRows, 2999999), HasSubstr("are wrong"));
}

TEST_F(OperationsTest, SixteenTermsMissingFromAMillionShow) {
  constexpr int64_t kTerms = 1'000'000;
  for (const char* kind : {"bias=1", "layout=tn dtype=f16 out_dtype=f32"}) {
    const v1::Problem problem = ProblemOf(fmt::format("shape=8x8x{} {}", kTerms, kind));
    MeasureContext measure = MeasureContextFor(problem);
    const auto test_case = TestCase::Make(measure, problem, Packing::kContiguous, 1).value();
    v1::Problem shorter = problem;
    shorter.set_shape(2, kTerms - 16);
    EXPECT_EQ(FaultOf(SomeCandidates(problem, 1).front(), *test_case), "");
    EXPECT_THAT(FaultOf(SomeCandidates(shorter, 1).front(), *test_case), HasSubstr("are wrong"));
  }
}

}  // namespace
}  // namespace gemmtune
