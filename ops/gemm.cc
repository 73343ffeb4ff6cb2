#include "ops/gemm.h"

#include "ops/names.h"

namespace gemmtune {

std::vector<std::string> Gemm::Fields() const {
  return {"layout", "batch", "bias", "constant_weights"};
}

Status Gemm::Complete(v1::Problem& problem) const {
  if (problem.dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_dtype(v1::DATA_TYPE_BF16);
  if (problem.out_dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_out_dtype(problem.dtype());
  if (problem.layout() == v1::LAYOUT_UNSPECIFIED) problem.set_layout(v1::LAYOUT_NT);
  if (problem.batch() == 1) problem.clear_batch();

  const v1::DataType type = problem.dtype();
  if (type != v1::DATA_TYPE_BF16 && type != v1::DATA_TYPE_F16 && type != v1::DATA_TYPE_F32) {
    return BadInput("gemm takes bf16, f16 or f32, not {}", NameOf(type));
  }
  if (problem.out_dtype() != type && problem.out_dtype() != v1::DATA_TYPE_F32) {
    return BadInput("out_dtype is {}, but a gemm of {} gives its own type or f32",
                    NameOf(problem.out_dtype()), NameOf(type));
  }
  if (!v1::Layout_IsValid(problem.layout())) {
    return BadInput("layout {} is unknown", NameOf(problem.layout()));
  }
  if (problem.batch() < 0 || problem.batch() > kLargestExtent) {
    return BadInput("batch is {}, but must be from 1 to {}", problem.batch(), kLargestExtent);
  }
  return OkStatus();
}

}  // namespace gemmtune
