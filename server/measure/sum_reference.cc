#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/sum.h"
#include "server/measure/host_numbers.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

// Sums of signs are exact in fp32, so one missing term shows even among millions.
enum SumInputs { kNormal, kSigns };

constexpr int64_t kElementsAtOnce = 1 << 20;

// The size of the terms: a power of two that keeps any sum well within the range of f16.
float WidthOf(const Reduction& sum) {
  constexpr double kLargestDeviation = 4096;
  float width = 1;
  while (width * std::sqrt(static_cast<double>(sum.Terms())) > kLargestDeviation) width /= 2;
  return width;
}

// Adds up a tensor in doubles, as its elements arrive in order.
class Totals {
 public:
  explicit Totals(const Reduction& sum) : sum_(sum), totals_(sum.Results()) {}

  void Add(std::span<const float> values) {
    const int inner = sum_.rank - 1;
    while (!values.empty()) {
      const auto run =
          values.first(std::min(std::ssize(values), sum_.extents[inner] - position_[inner]));
      double* total = &totals_[ResultIndex()];
      if (sum_.IsSummed(inner)) {
        *total = std::accumulate(run.begin(), run.end(), *total);
      } else {
        for (const float value : run) *total++ += value;
      }
      values = values.subspan(run.size());
      position_[inner] += std::ssize(run);
      for (int d = inner; d > 0 && position_[d] == sum_.extents[d]; --d) {
        position_[d] = 0;
        ++position_[d - 1];
      }
    }
  }

  std::vector<float> Rounded() const { return {totals_.begin(), totals_.end()}; }

 private:
  int64_t ResultIndex() const {
    int64_t index = 0;
    for (int d = 0; d < sum_.rank; ++d) {
      if (!sum_.IsSummed(d)) index = index * sum_.extents[d] + position_[d];
    }
    return index;
  }

  Reduction sum_;
  std::array<int64_t, Reduction::kMostRank> position_{};  // The next element is here.
  std::vector<double> totals_;
};

class ReductionReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& /*problem*/) const override {
    return {"random inputs", "terms that add up exactly"};
  }

  Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
               const Placement& placement, std::byte* base, std::byte* want) const override {
    using reference::Distribution;
    const Reduction sum = *Reduction::Of(problem);
    const reference::Tensor input = placement.TensorAt(v1::SLOT_A, base);
    GT_RETURN_IF_ERROR(measure.kernels().Run(reference::FillParameters{
        .target = input,
        .distribution = variant == kSigns ? Distribution::kSigns : Distribution::kNormal,
        .seed = v1::SLOT_A,
        .width = WidthOf(sum)}));

    const int64_t size = BytesOf(sum.type);
    std::vector<float> values(std::min(sum.Elements(), kElementsAtOnce));
    std::vector<std::byte> bytes(values.size() * size);
    Totals totals(sum);
    for (int64_t first = 0; first < sum.Elements(); first += kElementsAtOnce) {
      const int64_t count = std::min(sum.Elements() - first, kElementsAtOnce);
      GT_RETURN_IF_ERROR(
          measure.context().Download(bytes.data(), input.data + first * size, count * size));
      const std::span part(values.data(), count);
      Widen(sum.type, bytes.data(), part);
      totals.Add(part);
    }
    const std::vector<float> answer = totals.Rounded();
    GT_RETURN_IF_ERROR(measure.context().Upload(want, answer.data(), placement.ReferenceBytes()));
    return measure.context().Synchronize();
  }

  Tolerance Accuracy(const v1::Problem& problem, int variant) const override {
    const double width = WidthOf(*Reduction::Of(problem));
    if (variant == kSigns) return {.relative = Roundoff(problem.dtype()), .absolute = width / 4};
    Tolerance tolerance = OperationOf(problem).Accuracy(problem);
    tolerance.absolute *= width;
    return tolerance;
  }
};

}  // namespace

const Reference& SumReference() { return Instance<ReductionReference>(); }

}  // namespace gemmtune
