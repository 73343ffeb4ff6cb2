#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

const Family& DirectFamily();

}  // namespace gemmtune
