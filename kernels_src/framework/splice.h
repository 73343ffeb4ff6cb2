// Makes one problem's plan a part of another's.
#pragma once

#include <map>
#include <vector>

#include "kernels_src/framework/plan_builder.h"

namespace gemmtune {

// Says what the inner plan's terms mean in the outer one.
struct Splice {
  const std::map<v1::Slot, View>& operands;  // An operand that it does not list is absent.
  std::vector<int> binaries;                 // It has the outer index of each inner binary.
  int64_t rows_of_row = 1;  // The inner call has this many rows for each outer one.
  int64_t most_rows = 0;    // The outer call has at most this many.
  int64_t workspace_offset = 0;

  // Appends the inner plan's steps, and makes the outer plan's constant workspace hold its own. A
  // library's step must have the outer call's rows.
  void Append(const v1::Plan& inner, v1::Plan& outer) const;
};

}  // namespace gemmtune
