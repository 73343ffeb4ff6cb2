// The checking kernels themselves, on GEMMTUNE_TEST_BACKEND.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <numeric>
#include <set>

#include "ops/gemm_spec.h"
#include "server/measure/reference.h"
#include "server/measure/row_counts.h"
#include "server/measure/test_case.h"
#include "tests/kernels_src/cpu_formats.h"
#include "tests/support/device_test.h"
#include "tests/support/matchers.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

// A test case, copied to the host. The answer is written out for every row.
class HostCopy {
 public:
  HostCopy(DeviceContext& context, const TestCase& test_case)
      : placement_(test_case.placement()), bytes_(placement_.bytes()) {
    EXPECT_OK(context.Download(bytes_.data(), test_case.base(), placement_.bytes()));
    std::vector<float> solved(test_case.solved().ReferenceBytes() / sizeof(float));
    EXPECT_OK(context.Download(solved.data(), test_case.want(), solved.size() * sizeof(float)));
    const Operand& out = placement_.Find(v1::SLOT_OUT)->operand;
    const int64_t period = test_case.solved().Find(v1::SLOT_OUT)->operand.rows;
    for (int64_t line = 0; line < out.batches * out.rows; ++line) {
      const int64_t source = line / out.rows * period + line % out.rows % period;
      std::copy_n(&solved[source * out.cols], out.cols, std::back_inserter(want_));
    }
  }

  double At(v1::Slot slot, int64_t batch, int64_t row, int64_t col) const {
    const PlacedOperand& placed = *placement_.Find(slot);
    const int size = BytesOf(placed.operand.type);
    int64_t code = 0;
    std::memcpy(
        &code,
        &bytes_[placed.offset + batch * placed.batch_stride + row * placed.pitch + col * size],
        size);
    return size == 8 ? static_cast<double>(code)
                     : FloatFormat::Of(placed.operand.type).ValueOf(code);
  }

  const std::vector<float>& want() const { return want_; }

 private:
  const Placement& placement_;
  std::vector<std::byte> bytes_;
  std::vector<float> want_;
};

double Element(const HostCopy& copy, const GemmSpec& p, int64_t spec, int64_t m, int64_t n) {
  const int64_t batch = p.grouping == Grouping::kContiguous ? 0 : spec;
  double sum = 0;
  for (int64_t k = 0; k < p.k; ++k) {
    sum += copy.At(v1::SLOT_A, batch, p.a_k_major ? m : k, p.a_k_major ? k : m) *
           copy.At(v1::SLOT_B, spec, p.b_k_major ? n : k, p.b_k_major ? k : n);
  }
  if (p.b.has_row_scales()) {
    sum *= copy.At(v1::SLOT_A_SCALE, batch, 0, m) * copy.At(v1::SLOT_B_SCALE, spec, 0, n);
  }
  return p.bias ? sum + copy.At(v1::SLOT_BIAS, 0, 0, n) : sum;
}

// The operation by its definition, in doubles. Rows that belong to no product are NaN.
std::vector<double> Expected(const HostCopy& copy, const GemmSpec& p) {
  std::vector<double> expected(copy.want().size(), NAN);
  int64_t row = 0;
  for (int64_t spec = 0; spec < p.batches; ++spec) {
    const double count =
        p.grouping == Grouping::kNone ? p.m : copy.At(v1::SLOT_ROW_COUNTS, 0, 0, spec);
    const int64_t base = p.grouping == Grouping::kContiguous ? 0 : spec * p.m;
    if (p.grouping != Grouping::kContiguous) row = 0;
    for (int64_t taken = 0; taken < count && row < p.m; ++taken, ++row) {
      for (int64_t n = 0; n < p.n; ++n) {
        expected[(base + row) * p.n + n] = Element(copy, p, spec, row, n);
      }
    }
  }
  return expected;
}

class CheckingKernelsTest : public DeviceTest {
 protected:
  void ExpectRight(const v1::Problem& problem, Packing packing, int variant) {
    MeasureContext measure = MeasureContextFor(problem);
    ASSERT_OK_AND_ASSIGN(const auto test_case, TestCase::Make(measure, problem, packing, variant));
    const HostCopy copy(*context_, *test_case);
    const GemmSpec spec = *GemmSpec::Of(problem);
    const std::vector<double> expected = Expected(copy, spec);
    const uint32_t mark = spec.zero_unused_rows ? 0xFEFEFEFE : 0xFFFFFFFF;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::isnan(expected[i])) {
        ASSERT_NE(spec.grouping, Grouping::kNone);
        ASSERT_EQ(std::bit_cast<uint32_t>(copy.want()[i]), mark) << i;
      } else {
        ASSERT_NEAR(copy.want()[i], expected[i], 1e-6 * spec.k) << i;
      }
    }
  }
};

TEST_F(CheckingKernelsTest, TheReferenceAgreesWithTheDefinitions) {
  for (const char* text : {
           "shape=1x1x1",
           "shape=131x133x5 dtype=f32",
           "shape=9x17x131 bias=1 batch=3",
           "shape=7x130x19 dtype=f16 layout=nn bias=1",
           "shape=130x5x67 layout=tn out_dtype=f32 bias=1 batch=2",
           "shape=11x9x70 dtype=f32 layout=tt align=4,8,4",
           "shape=2100x3x5 bias=1 batch=2",
           "shape=2100x3x5 layout=tn dtype=f32 batch=2",
           "op=fp8_rowwise shape=1200x3x5",
           "op=fp8_rowwise shape=10x19x77 bias=1",
           "op=fp8_grouped_stacked shape=140x5x18 groups=7",
           "op=fp8_grouped_stacked shape=3x5x18 groups=1",
           "op=fp8_grouped_dynamic shape=130x3x9 groups=4",
           "op=fp8_grouped_dynamic shape=6x9x17 groups=7 no_zero_output=1",
       }) {
    const v1::Problem problem = ProblemOf(text);
    const std::vector<std::string> variants = ReferenceOf(problem).Variants(problem);
    for (int variant = 0; variant < std::ssize(variants); ++variant) {
      SCOPED_TRACE(fmt::format("{}, {}", text, variants[variant]));
      ExpectRight(problem, Packing::kContiguous, variant);
      ExpectRight(problem, Packing::kAwkward, variant);
    }
  }
}

TEST_F(CheckingKernelsTest, InputsAreWhatTheToleranceAssumes) {
  const v1::Problem problem = ProblemOf("op=fp8_grouped_stacked shape=400x4x100 groups=8");
  MeasureContext measure = MeasureContextFor(problem);
  ASSERT_OK_AND_ASSIGN(const auto test_case,
                       TestCase::Make(measure, problem, Packing::kContiguous, 0));
  const HostCopy copy(*context_, *test_case);
  double sum = 0;
  double squares = 0;
  for (int m = 0; m < 400; ++m) {
    EXPECT_NEAR(copy.At(v1::SLOT_A_SCALE, 0, 0, m), 1, 0.5);
    for (int k = 0; k < 100; ++k) {
      sum += copy.At(v1::SLOT_A, 0, m, k);
      squares += std::pow(copy.At(v1::SLOT_A, 0, m, k), 2);
    }
  }
  EXPECT_NEAR(sum / 40000, 0, 0.03);
  EXPECT_NEAR(squares / 40000, 1, 0.03);

  std::multiset<double> counts;
  for (int g = 0; g < 8; ++g) counts.insert(copy.At(v1::SLOT_ROW_COUNTS, 0, 0, g));
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), 0.0), 400);
  EXPECT_EQ(counts.count(0), 1);
  EXPECT_GT(*counts.rbegin(), 1.5 * *std::next(counts.begin()));
}

TEST(RowSpans, HaveTilesOnlyWhereTheyHaveRows) {
  const GemmSpec spec = *GemmSpec::Of(ProblemOf("op=grouped_stacked shape=300x8x8 groups=50000"));
  std::vector<int64_t> counts(spec.batches);
  counts[7] = 1;
  counts.back() = 1000;
  EXPECT_THAT(CutIntoTiles(SpansOf(spec, counts)),
              testing::ElementsAre(testing::FieldsAre(7, 0, 1), testing::FieldsAre(49999, 1, 128),
                                   testing::FieldsAre(49999, 129, 128),
                                   testing::FieldsAre(49999, 257, 43)));
}

TEST_F(CheckingKernelsTest, ReachesPastFourGibibytes) {
  constexpr int64_t kPitch = 2 * kGiB + 64;
  MeasureContext measure = MeasureContextFor(ProblemOf("shape=3x3x1"));
  ASSERT_OK_AND_ASSIGN(const DeviceMemory memory, measure.Allocate(2 * kPitch + kKiB, "the test"));
  char* const data = reinterpret_cast<char*>(memory.get());
  const reference::Tensor column{data, kPitch, 0, 1, 3, 1, v1::DATA_TYPE_F32};
  auto* const want = reinterpret_cast<float*>(data + 256);
  ASSERT_OK(measure.kernels().Run(reference::FillParameters{.target = column, .width = 1}));
  ASSERT_OK(measure.kernels().Run(reference::MultiplyParameters{.a = column,
                                                                .b = column,
                                                                .want = want,
                                                                .m = 3,
                                                                .n = 3,
                                                                .k = 1,
                                                                .a_k_major = 1,
                                                                .b_k_major = 1}));
  float last = 0;
  float square = 0;
  ASSERT_OK(context_->Download(&last, data + 2 * kPitch, sizeof(last)));
  ASSERT_OK(context_->Download(&square, want + 8, sizeof(square)));
  EXPECT_NE(last, 0);
  EXPECT_EQ(square, last * last);
}

}  // namespace
}  // namespace gemmtune
