#include "ops/product.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace gemmtune {
namespace {

// The error that summing K products may have, as a fraction of the sum's standard deviation.
// Roundings to nearest add up as a random walk. Tensor cores truncate, so theirs add up in step.
double SummationError(const Product& product) {
  const auto k = static_cast<double>(product.k);
  const double in_fp32 = (16 * std::sqrt(k) + k / 2) * 0x1p-24;
  if (product.type != v1::DATA_TYPE_E4M3) return in_fp32;
  // FP8 tensor cores keep 14 bits, and truncate once for each 32 products.
  const double truncations = (product.precise ? std::min(k, 128.0) : k) / 32;
  return in_fp32 + (32 + truncations) * 0x1p-13;
}

}  // namespace

std::optional<Product> Product::Of(const v1::Problem& problem) {
  Product product;
  switch (problem.op()) {
    case v1::OPERATION_GEMM:
      break;
    case v1::OPERATION_FP8_GROUPED_DYNAMIC:
      product.grouping = Grouping::kPadded;
      product.zero_unused_rows = !problem.no_zero_output();
      break;
    case v1::OPERATION_FP8_GROUPED_STACKED:
      product.grouping = Grouping::kStacked;
      break;
    case v1::OPERATION_FP8_ROWWISE:
      break;
    default:
      return std::nullopt;
  }
  product.m = problem.shape(0);
  product.n = problem.shape(1);
  product.k = problem.shape(2);
  product.batches = std::max({problem.batch(), problem.groups(), int64_t{1}});
  product.type = problem.dtype();
  product.out_type = problem.out_dtype();
  product.a_k_major = problem.layout() != v1::LAYOUT_TN && problem.layout() != v1::LAYOUT_TT;
  product.b_k_major = problem.layout() != v1::LAYOUT_NN && problem.layout() != v1::LAYOUT_TN;
  product.bias = problem.bias();
  product.scaled = problem.op() != v1::OPERATION_GEMM;
  product.precise = problem.precise();
  product.constant_weights = problem.constant_weights();
  return product;
}

int64_t Product::TypicalRows() const {
  if (grouping == Grouping::kStacked) return m;
  return grouping == Grouping::kPadded ? CeilDiv(batches * m, 2) : batches * m;
}

std::array<Operand, v1::SLOT_ROW_COUNTS> Product::Slots() const {
  const int64_t row_batches = grouping == Grouping::kStacked ? 1 : batches;
  const auto present = [](bool condition, v1::DataType type) {
    return condition ? type : v1::DATA_TYPE_UNSPECIFIED;
  };
  return {{
      {v1::SLOT_A, type, row_batches, a_k_major ? m : k, a_k_major ? k : m},
      {v1::SLOT_B, type, batches, b_k_major ? n : k, b_k_major ? k : n},
      {v1::SLOT_OUT, out_type, row_batches, m, n},
      {v1::SLOT_BIAS, present(bias, out_type), 1, 1, n},
      {v1::SLOT_A_SCALE, present(scaled, v1::DATA_TYPE_F32), row_batches, 1, m},
      {v1::SLOT_B_SCALE, present(scaled, v1::DATA_TYPE_F32), batches, 1, n},
      {v1::SLOT_ROW_COUNTS, present(grouping != Grouping::kNone, v1::DATA_TYPE_INT64), 1, 1,
       batches},
  }};
}

std::vector<Operand> ProductOperation::Operands(const v1::Problem& problem) const {
  std::vector<Operand> operands;
  for (const Operand& operand : Product::Of(problem)->Slots()) {
    if (operand.type != v1::DATA_TYPE_UNSPECIFIED) operands.push_back(operand);
  }
  return operands;
}

Work ProductOperation::Cost(const v1::Problem& problem) const {
  const Product product = *Product::Of(problem);
  const auto rows = static_cast<double>(product.TypicalRows());
  const auto n = static_cast<double>(product.n);
  const auto k = static_cast<double>(product.k);
  const double weight_rows = std::min(static_cast<double>(product.batches), rows) * n;
  const double written_rows = product.zero_unused_rows ? 2 * rows : rows;
  return {.flops = 2 * rows * n * k,
          .bytes = (rows + weight_rows) * k * BytesOf(product.type) +
                   written_rows * n * BytesOf(product.out_type)};
}

Tolerance ProductOperation::Accuracy(const v1::Problem& problem) const {
  return ToleranceOf(*Product::Of(problem));
}

Tolerance ToleranceOf(const Product& product) {
  const double largest_scale = product.scaled ? 1.5 * 1.5 : 1;
  const double deviation = std::sqrt(static_cast<double>(product.k)) * largest_scale;
  const double summation = SummationError(product);
  return {.relative = Roundoff(product.out_type) + summation / 4,
          .absolute = summation * deviation};
}

}  // namespace gemmtune
