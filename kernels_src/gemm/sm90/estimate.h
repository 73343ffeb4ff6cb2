#pragma once

#include "kernels_src/gemm/sm90/variant.h"

namespace gemmtune::hopper {

// Returns microseconds.
double EstimateOf(const Variant& variant);

// No variant with this tile has a lower estimate, whatever its grid, cluster and stages.
double LeastEstimateOf(const Variant& tile);

}  // namespace gemmtune::hopper
