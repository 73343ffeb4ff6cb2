// The kernel families whose one source serves NVIDIA's GPUs from sm_80 on, and AMD's.
#pragma once

#include "kernels_src/family.h"

namespace gemmtune {

const Family& PortableSumFamily();
const Family& PortableShuffleFamily();

}  // namespace gemmtune
