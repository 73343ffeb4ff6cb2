#include "server/measure/reference.h"

#include "ops/gemm_spec.h"

namespace gemmtune {

const Reference& ReferenceOf(const v1::Problem& problem) {
  if (GemmSpec::Of(problem).has_value()) return GemmReference();
  return problem.op() == v1::OPERATION_SUM ? SumReference() : ShuffleReference();
}

}  // namespace gemmtune
