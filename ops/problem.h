// Problems in their one canonical form.
#pragma once

#include <cstdint>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/problem.pb.h"
#include "ops/operation.h"

namespace gemmtune {

// Checks a problem and fills in every default, so that equal computations become equal messages.
StatusOr<v1::Problem> Normalize(v1::Problem problem);

inline int64_t RowsOf(const v1::Problem& problem) { return problem.shape(0); }

// The same problem, alignment included, with another row count.
v1::Problem WithRows(v1::Problem problem, int64_t rows);

// The alignment of a slot that has one in Problem.align, and otherwise zero.
int AlignmentOf(const v1::Alignment& alignment, v1::Slot slot);

// The bytes of all its operands.
double OperandBytes(const v1::Problem& problem);

// The largest power of two, up to kFullAlignment, that divides `bits`. For the alignment that
// several addresses and strides share, pass their bitwise or.
constexpr int CommonAlignment(uint64_t bits) {
  bits |= kFullAlignment;
  return static_cast<int>(bits & (~bits + 1));
}

}  // namespace gemmtune
