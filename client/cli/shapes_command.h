#pragma once

#include <string>

#include "base/status.h"
#include "client/cli/options.h"

namespace gemmtune {

// `gemmtune shapes`. It needs no server.
Status RunShapes(const Options& options, std::string& output);

}  // namespace gemmtune
