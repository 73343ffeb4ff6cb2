// What a layer may have around its GEMM: a norm, an activation or a gate, a residual, further
// results.
#pragma once

#include "base/status.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

// Fills in a gate's default activation, and rejects fusions that do not go with the rest of a
// GEMM's problem, whose types are complete.
Status CompleteFusions(v1::Problem& problem);

// The tolerance assumes weights that give the products a variance of at most one, so that they
// reach an activation's bend. It allows for rounding wherever a sequence of plain kernels would.
Tolerance FusedAccuracy(const GemmSpec& spec);

// The absolute error of the spec's plain products, for such weights.
double UnitProductError(GemmSpec spec);

}  // namespace gemmtune
