// The one list that a new family is added to.
#include "kernels_src/amd/families.h"
#include "kernels_src/ampere/families.h"
#include "kernels_src/cpu/families.h"
#include "kernels_src/direct/families.h"
#include "kernels_src/f32/families.h"
#include "kernels_src/family.h"
#include "kernels_src/hopper/families.h"
#include "kernels_src/library/library.h"
#include "kernels_src/mx/families.h"
#include "kernels_src/portable/families.h"

namespace gemmtune {

const Families& BuiltInFamilies() {
  static const Families families = {
      &HopperManyRowsFamily(), &MxWgmmaFamily(),         &MxStreamFamily(),
      &HopperPackedFamily(),   &HopperFewRowsFamily(),   &DirectFamily(),
      &AmpereFamily(),         &AmdMatrixFamily(),       &F32Family(),
      &PortableSumFamily(),    &PortableShuffleFamily(), &CublasLtFamily(),
      &HipBlasLtFamily(),      &CpuPackedFamily(),       &CpuDotFamily(),
      &CpuMxFamily(),          &CpuShuffleFamily(),      &CpuSumFamily(),
  };
  return families;
}

}  // namespace gemmtune
