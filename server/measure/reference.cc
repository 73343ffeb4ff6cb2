#include "server/measure/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "ops/product.h"

namespace gemmtune {
namespace {

using reference::Distribution;
using reference::RowSpan;

// On a CPU the reference costs as much as several launches. So there the rows of A repeat after
// this many, and with them those of the answer. It is prime, so no slip by tiles or by 2^32 can
// hide.
constexpr int64_t kDistinctRows = 1021;

enum Counts { kRouted, kFew, kNone, kAllInOne, kOutOfRange };

// Shares out `total` rows unevenly, as a router does. One of several groups gets none.
std::vector<int64_t> Route(int64_t total, int64_t groups) {
  std::minstd_rand random(1);
  std::vector<int64_t> popularity(groups);
  for (int64_t& share : popularity) share = 200 + static_cast<int64_t>(random() % 1001);
  if (groups > 1) popularity[groups / 2] = 0;
  int64_t popularity_left = std::accumulate(popularity.begin(), popularity.end(), int64_t{0});
  std::vector<int64_t> counts;
  for (const int64_t share : popularity) {
    counts.push_back(share == 0 ? 0 : (total * share + popularity_left / 2) / popularity_left);
    total -= counts.back();
    popularity_left -= share;
  }
  return counts;
}

std::vector<int64_t> RowCounts(const Product& product, int variant) {
  std::vector<int64_t> counts(product.batches);
  if (variant == kRouted || variant == kFew) {
    counts = Route(product.TypicalRows() / (variant == kFew ? 3 : 1), product.batches);
    for (int64_t& count : counts) count = std::min(count, product.m);
  } else if (variant == kAllInOne) {
    counts.back() = product.m;
  } else if (variant == kOutOfRange) {
    // Two of them look harmless when cut to 32 bits.
    constexpr int64_t k2To32 = int64_t{1} << 32;
    const std::array<int64_t, 6> odd = {
        -7, 3, 2 - k2To32, k2To32 + 1, product.m + 1, std::numeric_limits<int64_t>::max()};
    for (size_t group = 0; group < counts.size(); ++group) counts[group] = odd[group % odd.size()];
  }
  return counts;
}

std::vector<RowSpan> SpansOf(const Product& product, const std::vector<int64_t>& counts) {
  std::vector<RowSpan> spans;
  int64_t first = 0;
  for (const int64_t count : counts) {
    spans.push_back({.first = first, .count = std::clamp<int64_t>(count, 0, product.m - first)});
    if (product.grouping == Grouping::kStacked) first += spans.back().count;
  }
  return spans;
}

Status FillInputs(const Rig& rig, const Product& product, const Placement& placement,
                  std::byte* base) {
  for (const PlacedOperand& placed : placement.operands()) {
    const v1::Slot slot = placed.operand.slot;
    if (slot == v1::SLOT_OUT || slot == v1::SLOT_ROW_COUNTS) continue;
    const bool is_scale = slot == v1::SLOT_A_SCALE || slot == v1::SLOT_B_SCALE;
    // A bias much smaller than the sums could go missing unseen.
    const float width = slot == v1::SLOT_BIAS ? std::sqrt(static_cast<float>(product.k)) : 1;
    GT_RETURN_IF_ERROR(rig.kernels().Run(reference::FillParameters{
        .target = placed.TensorAt(base),
        .distribution = is_scale ? Distribution::kUniform : Distribution::kNormal,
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

class ProductReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& problem) const override {
    if (Product::Of(problem)->grouping == Grouping::kNone) return {"random inputs"};
    // In the order of Counts.
    return {"uneven row counts", "small row counts", "every group empty", "all rows in one group",
            "row counts out of range"};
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
    GT_RETURN_IF_ERROR(FillInputs(rig, product, placement, base));
    if (rig.device().backend() == v1::BACKEND_CPU && product.grouping == Grouping::kNone &&
        product.m > kDistinctRows) {
      return MultiplyRepeating(rig, product, placement, multiply);
    }
    GT_RETURN_IF_ERROR(rig.kernels().Run(multiply));
    return context.Synchronize();
  }
};

}  // namespace

const Reference& ReferenceOf(const v1::Problem& problem) {
  static const ProductReference products;
  switch (problem.op()) {
    case v1::OPERATION_MX_GEMM:
      return MxReference();
    case v1::OPERATION_INDEX_SHUFFLE:
      return ShuffleReference();
    case v1::OPERATION_SUM:
      return SumReference();
    default:
      return products;
  }
}

}  // namespace gemmtune
