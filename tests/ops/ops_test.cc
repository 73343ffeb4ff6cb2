#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/text.h"
#include "ops/gemm_spec.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_text.h"
#include "ops/row_range.h"
#include "tests/support/matchers.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

// Any valid problem, in the form that ParseProblem reads.
std::string AnyProblem() {
  const auto one_of = [](std::vector<std::string> texts) {
    return *rc::gen::elementOf(std::move(texts));
  };
  const auto extent = [] { return *rc::gen::inRange(1, 5000); };
  switch (*rc::gen::resize(100, rc::gen::inRange(0, 6))) {
    case 0:
      return fmt::format("op=mx_gemm shape={}x{}x{}", extent(), extent(), 32 * extent()) +
             one_of({"", " dtype=mxfp6_e2m3"}) + one_of({"", " weight_only=1", " align=1,1,2"});
    case 1:
      return fmt::format("op=index_shuffle shape={}x16", extent()) + one_of({"", " top_k=16"});
    case 2:
      return fmt::format("op=sum shape={}x{}x{}x1", extent(), one_of({"1", "7"}), extent()) +
             one_of({"", " dims=1", " dims=3", " dims=2,0", " dims=-1,1"});
    default:
      break;
  }
  std::string text = fmt::format("shape={}x{}x{}", extent(), extent(), extent());
  text += one_of({"", " align=4,8,16", " align=16,16,4"}) + one_of({"", " constant_weights=1"});
  if (*rc::gen::arbitrary<bool>()) {
    return text + one_of({"", " dtype=f16", " dtype=f32"}) + one_of({"", " out_dtype=f32"}) +
           one_of({"", " layout=nn", " layout=tn", " layout=tt"}) + one_of({"", " bias=1"}) +
           one_of({"", " batch=1", " batch=7"});
  }
  return text + one_of({"", " precise=1"}) +
         one_of({" op=fp8_rowwise", " op=fp8_rowwise bias=1", " op=fp8_grouped_stacked groups=8",
                 " op=fp8_grouped_dynamic groups=1",
                 " op=fp8_grouped_dynamic groups=8 no_zero_output=1"});
}

std::string EncodingOf(const std::string& text) { return ProblemOf(text).SerializeAsString(); }

v1::Scope ScopeOf(const std::vector<std::pair<std::string, std::vector<int>>>& restrictions) {
  v1::Scope scope;
  for (const auto& given : restrictions) {
    v1::Restriction& restriction = *scope.add_restrictions();
    restriction.set_name(given.first);
    restriction.mutable_values()->Add(given.second.begin(), given.second.end());
  }
  return scope;
}

TEST(RowRange, EndsWhereStoredPlansExpect) {
  std::vector<int64_t> ends;
  for (int64_t rows = 1; rows <= 512; rows = ends.back() + 1)
    ends.push_back(RowRange::Of(rows).most);
  EXPECT_THAT(ends, testing::ElementsAre(8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512));
  EXPECT_EQ(RowRange::Of(kLargestExtent).most, kLargestExtent);
}

RC_GTEST_PROP(RowRange, RangesCoverAllCountsWithoutOverlap, ()) {
  const int64_t rows =
      1 + (*rc::gen::inRange<int64_t>(0, kLargestExtent) >> *rc::gen::inRange(0, 30));
  const RowRange range = RowRange::Of(rows);
  RC_ASSERT(range.Contains(rows));
  RC_ASSERT(RowRange::Of(range.least) == range);
  RC_ASSERT(RowRange::Of(range.most) == range);
  RC_ASSERT(RowRange::Of(range.most + 1).least == range.most + 1);
}

RC_GTEST_PROP(Problem, NormalizingAgainChangesNothing, ()) {
  const v1::Problem problem = ProblemOf(AnyProblem());
  RC_ASSERT(Normalize(problem).value().SerializeAsString() == problem.SerializeAsString());
}

RC_GTEST_PROP(Problem, ComesBackFromItsFields, ()) {
  const v1::Problem problem = ProblemOf(AnyProblem());
  v1::Problem read;
  for (const auto& field : FieldsOf(problem))
    RC_ASSERT(SetField(read, field.first, field.second).ok());
  RC_ASSERT(Normalize(read).value().SerializeAsString() == problem.SerializeAsString());
}

RC_GTEST_PROP(Problem, AnyTextIsTakenOrIsBadInput, (const std::string& text)) {
  const auto& type = *v1::Problem::descriptor();
  v1::Problem problem = ProblemOf("shape=8x8x8");
  Status status =
      SetField(problem, type.field(*rc::gen::inRange(0, type.field_count()))->name(), text);
  status.Update(Normalize(problem).status());
  RC_ASSERT(status.ok() || status.code() == StatusCode::kInvalidArgument);
  RC_ASSERT(Printable(MessageOf(status), 2000) == MessageOf(status));
}

TEST(Problem, SpellingsOfOneComputationAreEqual) {
  EXPECT_EQ(EncodingOf("shape=8x16x32"),
            EncodingOf("op=gemm shape=8X16X32 dtype=BF16 out_dtype=bf16 layout=nt batch=1 bias=0 "
                       "align=16,16,16"));
  EXPECT_EQ(EncodingOf("op=fp8_gemm_rowwise shape=1x1x1"),
            EncodingOf("op=fp8_rowwise shape=1x1x1"));
}

TEST(Problem, IsAlignedAsFreshTensorsAre) {
  const auto alignment = [](const char* text) {
    const v1::Alignment align = ProblemOf(text).align();
    return std::vector{align.a(), align.b(), align.out()};
  };
  EXPECT_THAT(alignment("shape=2x129x12"), testing::ElementsAre(8, 8, 2));
  EXPECT_THAT(alignment("shape=2x129x12 layout=tn out_dtype=f32"), testing::ElementsAre(4, 2, 4));
  EXPECT_THAT(alignment("op=fp8_rowwise shape=2x64x13"), testing::ElementsAre(1, 1, 16));
}

TEST(Problem, IsDescribedWithoutItsDefaults) {
  EXPECT_EQ(Describe(ProblemOf("shape=16x4096x4096 layout=nt")), "gemm 16x4096x4096 bf16");
  EXPECT_EQ(Describe(ProblemOf("shape=8x8x8 bias=1 batch=2 align=2,4,8")),
            "gemm 8x8x8 bf16 batch=2 bias align=2,4,8");
}

TEST(Problem, BadInputIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"shape=8x8", "has 2 extents, but gemm takes MxNxK"},
      {"shape=8x8x4o96", "\"4o96\", which is not a whole number"},
      {"shape=8xx8", "extent 2"},
      {"shape=0x8x8", "M is 0"},
      {"shape=8x-1x8", "N is -1"},
      {"shape=8x8x2000000000", "K is 2000000000"},
      {"shape=1000000000x1000000000x1000000000 batch=1000000000", "no device holds"},
      {"shape=8x8x8 dtype=f64", "not one of bf16, f16, f32"},
      {"shape=8x8x8 dtype=e4m3", "gemm takes bf16, f16 or f32"},
      {"shape=8x8x8 out_dtype=f16", "its own type or f32"},
      {"shape=8x8x8 batch=0", "batch is 0"},
      {"shape=8x8x8 bias=maybe", "must be 1 or 0"},
      {"shape=8x8x8 groups=2", "groups does not apply to gemm"},
      {"shape=8x8x8 align=16,16", "three numbers"},
      {"shape=8x8x8 align=16,6,16", "alignment of b is 6"},
      {"shape=8x8x8 align=1,16,16", "from 2 to 16"},
      {"shape=8x8x8 colour=red", "no field \"colour\""},
      {"shape=8x8x8 op=fp8_rowwise dtype=f16", "takes e4m3"},
      {"shape=8x8x8 op=fp8_rowwise layout=nn", "layout does not apply"},
      {"shape=8x8x8 op=fp8_grouped_dynamic", "groups is 0"},
      {"shape=8x8x8 op=fp8_grouped_stacked groups=2 no_zero_output=1", "does not apply"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(ParseProblem(bad.first), IsError(StatusCode::kInvalidArgument, bad.second));
  }
}

TEST(Problem, EachEnumFieldHasChoices) {
  const google::protobuf::Descriptor& fields = *v1::Problem::descriptor();
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i)->enum_type() == nullptr) continue;
    EXPECT_FALSE(ChoicesOf(*fields.field(i)).empty()) << fields.field(i)->name();
  }
}

TEST(Problem, WhatALaterReleaseAddsIsRefusedAndNotDropped) {
  const std::string field_99 = "\x98\x06\x01";
  v1::Problem problem;
  ASSERT_TRUE(problem.ParseFromString(EncodingOf("shape=8x8x8") + field_99));
  EXPECT_THAT(Normalize(problem), IsError(StatusCode::kInvalidArgument, "does not know"));
  v1::Scope scope;
  ASSERT_TRUE(scope.ParseFromString(field_99));
  EXPECT_THAT(Normalize(scope), IsError(StatusCode::kInvalidArgument, "does not know"));
  problem = ProblemOf("shape=8x8x8");
  problem.set_op(static_cast<v1::Operation>(99));
  EXPECT_THAT(Normalize(problem), IsError(StatusCode::kInvalidArgument, "operation 99"));
}

TEST(Operation, CountsItsOperandsAndItsWork) {
  const v1::Problem gemm = ProblemOf("shape=2x3x5 batch=7 bias=1 out_dtype=f32");
  EXPECT_EQ(OperandBytes(gemm), 7 * (2 * 5 * 2 + 3 * 5 * 2 + 2 * 3 * 4) + 3 * 4);
  EXPECT_EQ(OperationOf(gemm).Cost(gemm).flops, 2 * 7 * 2 * 3 * 5);
  EXPECT_EQ(OperandBytes(ProblemOf("op=fp8_grouped_stacked shape=2x3x5 groups=7")),
            2 * 5 + 7 * 3 * 5 + 2 * 3 * 2 + 2 * 4 + 7 * 3 * 4 + 7 * 8);
}

// Leaving out 32 products of unit variance moves a sum by about sqrt(32).
TEST(Operation, ToleranceCatchesADroppedTileOfK) {
  for (const std::string kind :
       {"dtype=bf16", "dtype=f16", "dtype=f32", "op=fp8_rowwise precise=1"}) {
    const v1::Problem problem = ProblemOf(kind + " shape=8x8x16384");
    const Tolerance tolerance = OperationOf(problem).Accuracy(problem);
    EXPECT_LT(tolerance.relative * std::sqrt(16384) + tolerance.absolute, std::sqrt(32) / 2)
        << kind;
  }
}

TEST(Scope, IsSortedAndMerged) {
  const v1::Scope given = ScopeOf({{"tma", {0}}, {"stages", {4, 2, 3, 2}}, {"stages", {5, 3, 2}}});
  EXPECT_EQ(Normalize(given)->SerializeAsString(),
            ScopeOf({{"stages", {2, 3}}, {"tma", {0}}}).SerializeAsString());
}

TEST(Scope, MustNameParametersAndLeaveThemAValue) {
  EXPECT_THAT(Normalize(ScopeOf({{"a b", {1}}})), IsError(StatusCode::kInvalidArgument, "\"a b\""));
  EXPECT_THAT(Normalize(ScopeOf({{"tma", {}}})), IsError(StatusCode::kInvalidArgument, "no value"));
  EXPECT_THAT(Normalize(ScopeOf({{"tma", {0}}, {"tma", {1}}})),
              IsError(StatusCode::kInvalidArgument, "leave tma no value"));
}

RC_GTEST_PROP(Key, TheSeriesIgnoresOnlyTheRows, ()) {
  const v1::Problem a = ProblemOf(AnyProblem());
  v1::Problem b = WithRows(a, *rc::gen::inRange(1, 5000));
  RC_ASSERT(SeriesKey("sm_90", a, {}) == SeriesKey("sm_90", b, {}));
  RC_PRE(b.shape_size() > 1);
  const int extent = *rc::gen::inRange(1, b.shape_size());
  b.set_shape(extent, b.shape(extent) + 1);
  RC_ASSERT(SeriesKey("sm_90", a, {}) != SeriesKey("sm_90", b, {}));
}

}  // namespace
}  // namespace gemmtune
