// This step follows a split-K GEMM: it adds the partials in a fixed order, then the bias, and
// rounds to the result's type. There are no atomics, so the bits are the same every time.
#pragma once

#include "kernels_src/framework/family.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

// The step has one dense result, and no residual.
inline bool CanReduce(const GemmSpec& spec) {
  return !spec.grouped() && spec.parts() == 1 && !spec.residual;
}

Source ReduceSource(const GemmSpec& spec);

// Reserves room for an M×N matrix of f32 for each split-K partial of each GEMM, with rows
// aligned to 16 bytes. Partial p of GEMM g is matrix g · splits + p. The GEMM must not be grouped.
View ReservePartials(v1::Plan& plan, const GemmSpec& spec, int splits);

void AddReduce(v1::Plan& plan, const Target& target, const View& partials, int splits, int binary);

// Returns microseconds.
double ReduceEstimate(const Target& target, int splits);

}  // namespace gemmtune
