// The kernel families for Hopper's tensor cores. They serve every product but those of f32.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

const Family& HopperFewRowsFamily();
const Family& HopperManyRowsFamily();
// For MX weights, which the other two expand in the workspace first.
const Family& HopperPackedFamily();

}  // namespace gemmtune
