#include "ops/operation.h"

#include <utility>

#include "base/numbers.h"
#include "base/text.h"
#include "ops/experts.h"
#include "ops/gemm_spellings.h"
#include "ops/index_shuffle.h"
#include "ops/names.h"
#include "ops/sum.h"

namespace gemmtune {

int64_t Operand::RowBytes() const { return CeilDiv(cols * BitsOf(type), 8); }

double Operand::Bytes() const {
  return static_cast<double>(batches) * static_cast<double>(rows) * static_cast<double>(RowBytes());
}

Status Operation::CheckShape(const v1::Problem& problem) const {
  const std::vector<std::string> names = ExtentNames();
  if (std::cmp_not_equal(problem.shape_size(), names.size())) {
    return BadInput("the shape has {} extents, but {} takes {}", problem.shape_size(),
                    NameOf(problem.op()), fmt::join(names, "x"));
  }
  for (int i = 0; i < problem.shape_size(); ++i) {
    if (problem.shape(i) < 1 || problem.shape(i) > kLargestExtent) {
      return BadInput("{} is {}, but must be from 1 to {}", names[i], problem.shape(i),
                      kLargestExtent);
    }
  }
  return OkStatus();
}

const Operation* FindOperation(v1::Operation op) {
  if (const GemmSpelling* const spelling = FindSpelling(op)) return &OperationFor(*spelling);
  static const IndexShuffle index_shuffle;
  static const ExpertsOperation experts;
  static const Sum sum;
  switch (op) {
    case v1::OPERATION_INDEX_SHUFFLE:
      return &index_shuffle;
    case v1::OPERATION_EXPERTS:
      return &experts;
    case v1::OPERATION_SUM:
      return &sum;
    default:
      return nullptr;
  }
}

double Roundoff(v1::DataType type) {
  if (type == v1::DATA_TYPE_BF16) return 0x1p-8;
  return type == v1::DATA_TYPE_F16 ? 0x1p-11 : 0x1p-24;
}

}  // namespace gemmtune
