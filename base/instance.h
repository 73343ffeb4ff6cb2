#pragma once

namespace gemmtune {

// Returns the one object of a class that holds no state, which is made when it is first asked for.
template <typename Class>
const Class& Instance() {
  static const Class instance;
  return instance;
}

}  // namespace gemmtune
