// What a Triton kernel is passed, and what its compiler may assume of that.
#pragma once

#include <vector>

#include "gemmtune/v1/kernel.pb.h"
#include "gemmtune/v1/triton.pb.h"
#include "kernels_src/framework/family.h"

namespace gemmtune {

// What each entry of `args` stands for. An argument has eight bytes, of which a 32-bit parameter
// takes the first four.
std::vector<v1::Argument> TritonPlanArguments(const v1::UserKernel& kernel, const Target& target);

// The same entries as Triton sees them. They promise only what the winner's key fixes or each
// launch checks, and so nothing about the row count.
std::vector<v1::TritonArgument> TritonSignature(const v1::UserKernel& kernel, const Target& target);

// Has each launch check that a stride, which the kernel takes as a 32-bit integer, leaves the
// offsets into its operand within 32 bits too. `needs` must have its rows.
void LimitStride(const v1::Argument& argument, const v1::Problem& problem, v1::Needs& needs);

}  // namespace gemmtune
