// The built-in kernel families. docs/kernels.md says what each one serves.
#pragma once

#include "base/instance.h"
#include "kernels_src/framework/family.h"

namespace gemmtune {

// In order of preference: a sweep's default is that of the first family that has one.
const Families& BuiltInFamilies();

const Family& HopperManyRowsFamily();
const Family& HopperFewRowsFamily();
const Family& HopperPackedFamily();
const Family& HopperMixedFamily();
const Family& MixedMmaFamily();
const Family& MxWgmmaFamily();
const Family& MxStreamFamily();
const Family& DirectFamily();
const Family& AmpereFamily();
const Family& AmdMatrixFamily();
const Family& F32Family();
const Family& PortableSumFamily();
const Family& PortableShuffleFamily();
const Family& CublasLtFamily();
const Family& HipBlasLtFamily();
const Family& CpuPackedFamily();
const Family& CpuDotFamily();
const Family& CpuMxFamily();
const Family& CpuShuffleFamily();
const Family& CpuSumFamily();
const Family& SequenceFamily();
const Family& LibrarySequenceFamily();

}  // namespace gemmtune
