// The one list that a new family is added to.
#include "kernels_src/family.h"

namespace gemmtune {

const Families& BuiltInFamilies() {
  static const Families families = {};
  return families;
}

}  // namespace gemmtune
