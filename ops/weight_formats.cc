#include "ops/weight_formats.h"

#include "ops/names.h"
#include "ops/operation.h"

namespace gemmtune {
namespace {

bool IsSixteenBits(v1::DataType type) {
  return type == v1::DATA_TYPE_BF16 || type == v1::DATA_TYPE_F16;
}

Status RefuseInt4Fields(const v1::Problem& problem) {
  const char* const field = problem.group_size() != 0                            ? "group_size"
                            : problem.scale_dtype() != v1::DATA_TYPE_UNSPECIFIED ? "scale_dtype"
                            : problem.act_order()                                ? "act_order"
                                                                                 : nullptr;
  if (field == nullptr) return OkStatus();
  return BadInput("{} applies only where weights is int4 or int4_zero", field);
}

Status CompletePlainWeights(v1::Problem& problem) {
  if (problem.weights() != v1::WEIGHT_FORMAT_UNSPECIFIED) {
    const v1::DataType type =
        problem.weights() == v1::WEIGHT_FORMAT_BF16 ? v1::DATA_TYPE_BF16 : v1::DATA_TYPE_F16;
    if (problem.dtype() != v1::DATA_TYPE_UNSPECIFIED && problem.dtype() != type) {
      return BadInput("weights is {} and dtype is {}, but plain weights have the tokens' type",
                      NameOf(type), NameOf(problem.dtype()));
    }
    problem.set_dtype(type);
    problem.clear_weights();
  }
  if (problem.packing() != v1::WEIGHT_PACKING_UNSPECIFIED) {
    return BadInput("packing applies only to quantized weights");
  }
  problem.clear_quantize();
  return RefuseInt4Fields(problem);
}

Status CompleteInt4(v1::Problem& problem) {
  if (problem.group_size() == 0) problem.set_group_size(kUsualGroupSize);
  if (!IsBlockGroupSize(problem.group_size()) && problem.group_size() != problem.shape(2)) {
    return BadInput("group_size is {}, but must be 32, 64, 128 or K, which is {}",
                    problem.group_size(), problem.shape(2));
  }
  if (problem.scale_dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_scale_dtype(problem.dtype());
  if (IsSixteenBits(problem.scale_dtype())) return OkStatus();
  return BadInput("scale_dtype is {}, but must be bf16 or f16", NameOf(problem.scale_dtype()));
}

// Quantized weights belong to a linear layer, or to a stack of them.
Status CheckIsLinear(const v1::Problem& problem) {
  const std::string name = NameOf(problem.weights());
  if (!IsSixteenBits(problem.dtype())) {
    return BadInput("dtype is {}, but {} weights take tokens of bf16 or f16",
                    NameOf(problem.dtype()), name);
  }
  if (problem.out_dtype() != v1::DATA_TYPE_UNSPECIFIED && problem.out_dtype() != problem.dtype()) {
    return BadInput("out_dtype is {}, but with {} weights the result has the tokens' type",
                    NameOf(problem.out_dtype()), name);
  }
  if (problem.layout() > v1::LAYOUT_NT || problem.batch() > 1) {
    return BadInput("{} weights take only the layout nt, and no batch", name);
  }
  if (problem.align().b() != 0 && problem.align().b() != kFullAlignment) {
    return BadInput("b is aligned to {} bytes, but packed weights must be aligned to {}",
                    problem.align().b(), kFullAlignment);
  }
  return OkStatus();
}

}  // namespace

Status CompleteWeights(v1::Problem& problem) {
  if (!v1::WeightFormat_IsValid(problem.weights())) {
    return BadInput("weights {} is unknown", NameOf(problem.weights()));
  }
  const Format format = PrepackedFormat(problem.weights(), 0, 0);
  if (!format.prepacked) return CompletePlainWeights(problem);
  if (problem.dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_dtype(v1::DATA_TYPE_BF16);
  GT_RETURN_IF_ERROR(CheckIsLinear(problem));
  if (problem.packing() == v1::WEIGHT_PACKING_UNSPECIFIED) {
    problem.set_packing(v1::WEIGHT_PACKING_FRAGMENTS_V1);
  }
  if (BitsOf(format.element) != 8) {
    problem.clear_quantize();
    if (problem.shape(2) % 2 != 0) {
      return BadInput("K is {}, but must be even, as two 4-bit weights share a byte",
                      problem.shape(2));
    }
  }
  return format.element == v1::DATA_TYPE_INT4 ? CompleteInt4(problem) : RefuseInt4Fields(problem);
}

}  // namespace gemmtune
