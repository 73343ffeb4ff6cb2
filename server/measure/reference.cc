#include "server/measure/reference.h"

#include "ops/gemm_spec.h"

namespace gemmtune {

const Reference& ReferenceOf(const v1::Problem& problem) {
  if (const auto spec = GemmSpec::Of(problem))
    return spec->fused() ? FusedReference() : GemmReference();
  if (problem.op() == v1::OPERATION_EXPERTS) return ExpertsReference();
  return problem.op() == v1::OPERATION_SUM ? SumReference() : ShuffleReference();
}

}  // namespace gemmtune
