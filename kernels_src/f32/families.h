#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

const Family& F32Family();

}  // namespace gemmtune
