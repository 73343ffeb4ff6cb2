#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/product.h"
#include "server/measure/reference.h"
#include "server/measure/row_counts.h"

namespace gemmtune {
namespace {

using reference::Distribution;
using reference::RowSpan;

// On a CPU the reference costs as much as several launches. So there the rows of A repeat after
// this many, and with them those of the answer. It is prime, so no slip by tiles or by 2^32 can
// hide.
constexpr int64_t kDistinctRows = 1021;

// The tolerance for normal inputs grows with K, and from here on it would hide a missing term. Sums
// of signs are exact in fp32, in any order, so they need none.
constexpr int64_t kLongSum = 1 << 15;
constexpr int kSignsVariant = 1;

bool HasSignsVariant(const Product& product) { return !product.scaled && product.k >= kLongSum; }

bool SumsExactly(const Product& product, int variant) {
  return HasSignsVariant(product) && variant == kSignsVariant;
}

Status FillInputs(const Rig& rig, const Product& product, int variant, const Placement& placement,
                  std::byte* base) {
  const Distribution numbers =
      SumsExactly(product, variant) ? Distribution::kSigns : Distribution::kNormal;
  // A bias much smaller than the sums could go missing unseen.
  const float bias_width = std::floor(std::sqrt(static_cast<float>(product.k)));
  for (const PlacedOperand& placed : placement.operands()) {
    const v1::Slot slot = placed.operand.slot;
    if (slot == v1::SLOT_OUT || slot == v1::SLOT_ROW_COUNTS) continue;
    const bool is_scale = slot == v1::SLOT_A_SCALE || slot == v1::SLOT_B_SCALE;
    const float width = slot == v1::SLOT_BIAS ? bias_width : 1;
    GT_RETURN_IF_ERROR(rig.kernels().Run(
        reference::FillParameters{.target = placed.TensorAt(base),
                                  .distribution = is_scale ? Distribution::kUniform : numbers,
                                  .seed = static_cast<reference::Bits>(slot),
                                  .centre = is_scale ? 1.0F : 0.0F,
                                  .width = is_scale ? 0.5F : width}));
  }
  return OkStatus();
}

// For a tensor in the host's memory, whose rows or else whose columns count the product's rows.
void RepeatRows(const reference::Tensor& tensor, int64_t element_bytes, bool transposed) {
  for (int64_t batch = 0; batch < tensor.batches; ++batch) {
    for (int64_t row = transposed ? 0 : kDistinctRows; row < tensor.rows; ++row) {
      char* const line = tensor.data + batch * tensor.batch_stride + row * tensor.pitch;
      if (!transposed) {
        std::memcpy(line, line - kDistinctRows * tensor.pitch, tensor.cols * element_bytes);
        continue;
      }
      for (int64_t col = kDistinctRows; col < tensor.cols; col += kDistinctRows) {
        const int64_t count = std::min<int64_t>(kDistinctRows, tensor.cols - col);
        std::memcpy(line + col * element_bytes, line, count * element_bytes);
      }
    }
  }
}

Status MultiplyRepeating(const Rig& rig, const Product& product, const Placement& placement,
                         reference::MultiplyParameters multiply) {
  const Operand& a = placement.Find(v1::SLOT_A)->operand;
  RepeatRows(multiply.a, a.RowBytes() / a.cols, /*transposed=*/!product.a_k_major);
  RepeatRows(multiply.a_scale, sizeof(float), /*transposed=*/true);
  multiply.longest_span = kDistinctRows;
  GT_RETURN_IF_ERROR(rig.kernels().Run(multiply));
  const int64_t pitch = product.n * int64_t{sizeof(float)};
  RepeatRows({reinterpret_cast<char*>(multiply.want), pitch, product.m * pitch, product.batches,
              product.m, product.n},
             sizeof(float), /*transposed=*/false);
  return OkStatus();
}

class PlainProductReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& problem) const override {
    const Product product = *Product::Of(problem);
    if (product.grouping != Grouping::kNone) return KindsOfRowCounts();
    if (!HasSignsVariant(product)) return {"random inputs"};
    return {"random inputs", "terms that add up exactly"};
  }

  Status Solve(Rig& rig, const v1::Problem& problem, int variant, const Placement& placement,
               std::byte* base, std::byte* want) const override {
    const Product product = *Product::Of(problem);
    const auto tensor = [&](v1::Slot slot) { return placement.TensorAt(slot, base); };
    reference::MultiplyParameters multiply{.a = tensor(v1::SLOT_A),
                                           .b = tensor(v1::SLOT_B),
                                           .a_scale = tensor(v1::SLOT_A_SCALE),
                                           .b_scale = tensor(v1::SLOT_B_SCALE),
                                           .bias = tensor(v1::SLOT_BIAS),
                                           .want = reinterpret_cast<float*>(want),
                                           .longest_span = product.m,
                                           .m = product.m,
                                           .n = product.n,
                                           .k = product.k,
                                           .a_k_major = product.a_k_major,
                                           .b_k_major = product.b_k_major};
    DeviceContext& context = rig.context();
    DeviceMemory device_spans;
    if (product.grouping != Grouping::kNone) {
      const std::vector<int64_t> counts = RowCounts(product, variant);
      const std::vector<RowSpan> spans = SpansOf(product, counts);
      const int64_t bytes = std::span(spans).size_bytes();
      GT_ASSIGN_OR_RETURN(device_spans, rig.Allocate(bytes, "the row counts"));
      GT_RETURN_IF_ERROR(context.Upload(device_spans.get(), spans.data(), bytes));
      GT_RETURN_IF_ERROR(context.Upload(tensor(v1::SLOT_ROW_COUNTS).data, counts.data(),
                                        std::span(counts).size_bytes()));
      multiply.spans = reinterpret_cast<const RowSpan*>(device_spans.get());
      multiply.longest_span = std::ranges::max(spans, {}, &RowSpan::count).count;
      GT_RETURN_IF_ERROR(rig.Memset(
          want, product.zero_unused_rows ? reference::kMustBeZero : reference::kMustStayPoisoned,
          placement.ReferenceBytes()));
    }
    GT_RETURN_IF_ERROR(FillInputs(rig, product, variant, placement, base));
    if (rig.device().backend() == v1::BACKEND_CPU && product.grouping == Grouping::kNone &&
        product.m > kDistinctRows) {
      return MultiplyRepeating(rig, product, placement, multiply);
    }
    GT_RETURN_IF_ERROR(rig.kernels().Run(multiply));
    return context.Synchronize();
  }

  Tolerance Accuracy(const v1::Problem& problem, int variant) const override {
    const Product product = *Product::Of(problem);
    if (!SumsExactly(product, variant)) return ToleranceOf(product);
    return {.relative = Roundoff(product.out_type), .absolute = 0.25};
  }
};

}  // namespace

const Reference& ProductReference() {
  static const PlainProductReference reference;
  return reference;
}

}  // namespace gemmtune
