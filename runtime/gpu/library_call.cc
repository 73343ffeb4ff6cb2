#include "runtime/gpu/library_call.h"

#include <algorithm>
#include <optional>

#include "base/numbers.h"
#include "ops/gemm_spec.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {

StatusOr<v1::Problem> LibraryProblemOf(const v1::LibraryCall& step, std::string_view library) {
  GT_ASSIGN_OR_RETURN(v1::Problem problem, Normalize(step.problem()));
  const std::optional<GemmSpec> spec = GemmSpec::Of(problem);
  if (!spec.has_value() || spec->grouped() || spec->dequantizes() || spec->fused()) {
    return Unmet("{} does not offer {}", library, Describe(problem));
  }
  if (step.choice() < 0 || step.choice() >= kMostLibraryChoices) {
    return BadInput("the library's choice is {}", step.choice());
  }
  return problem;
}

Call TypicalCall(const v1::Problem& problem) {
  Call call{.rows = RowsOf(problem)};
  for (const Operand& operand : OperationOf(problem).Operands(problem)) {
    const int alignment = std::max(AlignmentOf(problem.align(), operand.slot), 1);
    const int64_t pitch = RoundUp(operand.RowBytes(), alignment);
    call.operands[operand.slot] = {reinterpret_cast<void*>(kWorkspaceAlignment), pitch,
                                   pitch * operand.rows};
  }
  return call;
}

LibraryMatrix LibraryMatrix::Of(const Operand& operand, const Call& call) {
  const Buffer& buffer = call.operands[operand.slot];
  const int bytes = BytesOf(operand.type);
  // A caller may give a single row any pitch, but the libraries check it.
  const int64_t pitch =
      operand.rows > 1 ? buffer.pitch : RoundUp(operand.RowBytes(), kFullAlignment);
  return {.rows = operand.cols,
          .cols = operand.rows,
          .pitch = pitch / bytes,
          .batches = static_cast<int32_t>(operand.batches),
          .batch_stride = buffer.batch_stride / bytes};
}

}  // namespace gemmtune
