#include "kernels_src/families.h"

namespace gemmtune {

const Families& BuiltInFamilies() {
  static const Families families = {
      &HopperManyRowsFamily(),  &MxWgmmaFamily(),     &MxStreamFamily(),
      &HopperPackedFamily(),    &HopperMixedFamily(), &MixedMmaFamily(),
      &HopperFewRowsFamily(),   &DirectFamily(),      &AmpereFamily(),
      &AmdMatrixFamily(),       &F32Family(),         &PortableSumFamily(),
      &PortableShuffleFamily(), &CublasLtFamily(),    &HipBlasLtFamily(),
      &CpuPackedFamily(),       &CpuDotFamily(),      &CpuMxFamily(),
      &CpuShuffleFamily(),      &CpuSumFamily(),      &SequenceFamily(),
      &LibrarySequenceFamily(),
  };
  return families;
}

}  // namespace gemmtune
