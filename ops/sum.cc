#include "ops/sum.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

std::span<const int64_t> ShapeOf(const v1::Problem& problem) {
  return {problem.shape().data(), static_cast<size_t>(problem.shape_size())};
}

int64_t ProductOf(const Reduction& reduction, bool summed) {
  int64_t product = 1;
  for (int d = 0; d < reduction.rank; ++d) {
    if (reduction.IsSummed(d) == summed) product *= reduction.extents[d];
  }
  return product;
}

// A bit for each dimension that is summed.
StatusOr<uint32_t> SummedDimensions(const v1::Problem& problem) {
  const int rank = problem.shape_size();
  if (problem.dims().empty()) return (1U << rank) - 1;
  uint32_t summed = 0;
  for (const int64_t given : problem.dims()) {
    if (given < -rank || given >= rank) {
      return BadInput("dims has {}, which is out of range: the shape {} has dimensions {} to {}",
                      given, fmt::join(problem.shape(), "x"), -rank, rank - 1);
    }
    const int64_t dimension = given < 0 ? given + rank : given;
    if ((summed >> dimension & 1) != 0) {
      return BadInput("dims is {}, in which dimension {} is repeated",
                      fmt::join(problem.dims(), ","), dimension);
    }
    summed |= 1U << dimension;
  }
  return summed;
}

}  // namespace

std::optional<Reduction> Reduction::Of(const v1::Problem& problem) {
  if (problem.op() != v1::OPERATION_SUM) return std::nullopt;
  Reduction reduction{
      .rank = problem.shape_size(), .first_summed = problem.dims(0) == 0, .type = problem.dtype()};
  std::ranges::copy(problem.shape(), reduction.extents.begin());
  return reduction;
}

bool Reduction::IsSane(std::span<const int64_t> shape) {
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(elements, std::max<int64_t>(extent, 1), &elements)) {
      return false;
    }
  }
  return elements <= kMostElements;
}

Reduction Reduction::Merge(std::span<const int64_t> shape, uint32_t summed) {
  Reduction merged;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    const bool is_summed = (summed >> d & 1) != 0;
    if (merged.rank == 0) merged.first_summed = is_summed;
    if (merged.rank > 0 && merged.IsSummed(merged.rank - 1) == is_summed) {
      merged.extents[merged.rank - 1] *= shape[d];
    } else {
      merged.extents[merged.rank++] = shape[d];
    }
  }
  if (merged.rank == 0) merged.first_summed = true;
  if (merged.rank == (merged.first_summed ? 0 : 1)) merged.extents[merged.rank++] = 1;
  return merged;
}

int64_t Reduction::Terms() const { return ProductOf(*this, true); }

int64_t Reduction::Results() const { return ProductOf(*this, false); }

Status Sum::CheckShape(const v1::Problem& problem) const {
  if (problem.shape().empty() || problem.shape_size() > Reduction::kMostRank) {
    return BadInput("the shape has {} extents, but sum takes from 1 to {}", problem.shape_size(),
                    Reduction::kMostRank);
  }
  if (std::ranges::min(ShapeOf(problem)) < 1) {
    return BadInput("the shape is {}, but each extent must be at least 1",
                    fmt::join(problem.shape(), "x"));
  }
  if (!Reduction::IsSane(ShapeOf(problem))) {
    return BadInput("the shape {} has more than {} elements, which no device holds",
                    fmt::join(problem.shape(), "x"), Reduction::kMostElements);
  }
  return OkStatus();
}

Status Sum::Complete(v1::Problem& problem) const {
  if (problem.dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_dtype(v1::DATA_TYPE_F32);
  if (problem.out_dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_out_dtype(problem.dtype());

  const v1::DataType type = problem.dtype();
  if (type != v1::DATA_TYPE_F32 && type != v1::DATA_TYPE_BF16 && type != v1::DATA_TYPE_F16) {
    return BadInput("sum takes f32, bf16 or f16, not {}", NameOf(type));
  }
  if (problem.out_dtype() != type) {
    return BadInput("out_dtype is {}, but a sum of {} gives its own type",
                    NameOf(problem.out_dtype()), NameOf(type));
  }
  GT_ASSIGN_OR_RETURN(const uint32_t summed, SummedDimensions(problem));
  const Reduction merged = Reduction::Merge(ShapeOf(problem), summed);
  problem.mutable_shape()->Assign(merged.extents.begin(), merged.extents.begin() + merged.rank);
  problem.clear_dims();
  for (int d = 0; d < merged.rank; ++d) {
    if (merged.IsSummed(d)) problem.add_dims(d);
  }
  return OkStatus();
}

std::vector<Operand> Sum::Operands(const v1::Problem& problem) const {
  const Reduction sum = *Reduction::Of(problem);
  return {{.slot = v1::SLOT_A, .type = sum.type, .cols = sum.Elements(), .flat = true},
          {.slot = v1::SLOT_OUT, .type = sum.type, .cols = sum.Results(), .flat = true}};
}

Work Sum::Cost(const v1::Problem& problem) const {
  return {.flops = static_cast<double>(Reduction::Of(problem)->Elements()),
          .bytes = OperandBytes(problem)};
}

// Roundings to nearest add up as a random walk, in which no partial sum is much larger than the
// whole's deviation. This allows for adding up to 2^16 terms one after another.
Tolerance Sum::Accuracy(const v1::Problem& problem) const {
  const auto terms = static_cast<double>(Reduction::Of(problem)->Terms());
  const double summation = 16 * std::sqrt(std::min(terms, 0x1p16)) * 0x1p-24;
  return {.relative = Roundoff(problem.dtype()) + summation / 4,
          .absolute = summation * std::sqrt(terms)};
}

}  // namespace gemmtune
