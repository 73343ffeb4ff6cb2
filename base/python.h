// Finding the user's Python.
#pragma once

#include <string>
#include <vector>

namespace gemmtune {

// The interpreters that may have a package, best first: only $GEMMTUNE_PYTHON if it is set, and
// else the one whose wheel this is, the active environment's, and those on the PATH.
std::vector<std::string> PythonsToTry();

}  // namespace gemmtune
