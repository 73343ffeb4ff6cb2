#pragma once

#include <algorithm>

#include "base/numbers.h"
#include "client/runtime/call.h"
#include "ops/operation.h"
#include "ops/problem.h"

namespace gemmtune {

// A call like those that the problem stands for. It is for a library's heuristic, which reads
// no operand.
inline Call TypicalCall(const v1::Problem& problem) {
  Call call{.rows = RowsOf(problem)};
  for (const Operand& operand : OperationOf(problem).Operands(problem)) {
    const int alignment = std::max(AlignmentOf(problem.align(), operand.slot), 1);
    const int64_t pitch = RoundUp(operand.RowBytes(), alignment);
    call.operands[operand.slot] = {reinterpret_cast<void*>(kWorkspaceAlignment), pitch,
                                   pitch * operand.rows};
  }
  return call;
}

}  // namespace gemmtune
