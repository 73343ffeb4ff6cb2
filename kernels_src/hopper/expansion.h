// The launch of expand.cu, which runs ahead of a product of MX operands, and what it leaves in the
// workspace.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels_src/hopper/variant.h"

namespace gemmtune::hopper {

// Where the product finds an operand as rows of bf16. Empty if it reads the caller's.
std::optional<v1::Pointer> ExpandedRows(const Situation& situation, v1::Slot slot);

// For packed weights: the boxes of tokens that a step loads.
v1::TensorMap MapOfTokenBoxes(const Variant& variant);

// The rest is for a situation with `mx`. Its binary is the plan's second.
Source ExpansionSource(const Situation& situation);
void AddExpansion(v1::Plan& plan, const Situation& situation);

// What it reads and writes.
double ExpansionBytes(const Situation& situation);

}  // namespace gemmtune::hopper
