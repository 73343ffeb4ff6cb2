// The one list that a new family is added to.
#include "kernels_src/cpu/families.h"
#include "kernels_src/family.h"

namespace gemmtune {

const Families& BuiltInFamilies() {
  static const Families families = {
      &CpuPackedFamily(),
      &CpuDotFamily(),
  };
  return families;
}

}  // namespace gemmtune
