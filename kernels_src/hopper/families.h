// The kernel families for Hopper GPUs. They serve products whose operands are both K-major and
// whose result has 16 bits.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

const Family& HopperFewRowsFamily();
const Family& HopperManyRowsFamily();
// For MX weights, which the other two expand in the workspace first.
const Family& HopperPackedFamily();

}  // namespace gemmtune
