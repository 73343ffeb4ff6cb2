#include "ops/operation.h"

#include "base/numbers.h"
#include "ops/fp8.h"
#include "ops/gemm.h"

namespace gemmtune {

int64_t Operand::RowBytes() const { return CeilDiv(cols * BitsOf(type), 8); }

double Operand::Bytes() const {
  return static_cast<double>(batches) * static_cast<double>(rows) * static_cast<double>(RowBytes());
}

const Operation* FindOperation(v1::Operation op) {
  static const Gemm gemm;
  static const Fp8Rowwise fp8_rowwise;
  static const Fp8Grouped fp8_grouped_dynamic(Grouping::kPadded);
  static const Fp8Grouped fp8_grouped_stacked(Grouping::kStacked);
  switch (op) {
    case v1::OPERATION_GEMM:
      return &gemm;
    case v1::OPERATION_FP8_ROWWISE:
      return &fp8_rowwise;
    case v1::OPERATION_FP8_GROUPED_DYNAMIC:
      return &fp8_grouped_dynamic;
    case v1::OPERATION_FP8_GROUPED_STACKED:
      return &fp8_grouped_stacked;
    default:
      return nullptr;
  }
}

int BitsOf(v1::DataType type) {
  switch (type) {
    case v1::DATA_TYPE_MXFP4:
      return 4;
    case v1::DATA_TYPE_MXFP6_E2M3:
    case v1::DATA_TYPE_MXFP6_E3M2:
      return 6;
    case v1::DATA_TYPE_E4M3:
      return 8;
    case v1::DATA_TYPE_BF16:
    case v1::DATA_TYPE_F16:
      return 16;
    case v1::DATA_TYPE_F32:
      return 32;
    case v1::DATA_TYPE_INT64:
      return 64;
    default:
      return 0;
  }
}

}  // namespace gemmtune
