// A step ahead of a GEMM: it copies operands whose rows are not aligned to 16 bytes into the
// workspace, where they are.
#pragma once

#include "kernels_src/framework/family.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

struct Inputs {
  View a = View::Of(v1::SLOT_A);
  View b = View::Of(v1::SLOT_B);
  View a_scale = View::Of(v1::SLOT_A_SCALE);
  View b_scale = View::Of(v1::SLOT_B_SCALE);
};

// One binary serves every problem.
Source RealignmentSource();

// Appends the one launch that copies those of A and B that the target does not have fully aligned,
// each in its own layout, and says where the GEMM finds both. What lies between the end of a copied
// row and the next multiple of 16 bytes is zero.
Inputs AddRealignment(v1::Plan& plan, const Target& target, int binary);

// Returns microseconds.
double RealignmentEstimate(const Target& target);

}  // namespace gemmtune
