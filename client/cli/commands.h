#pragma once

#include <string>

#include "base/status.h"
#include "client/cli/options.h"

namespace gemmtune {

// Does what the options ask, and sets `output` to what belongs on standard output. A command
// that fails may still have something to show.
Status Run(Command command, const Options& options, std::string& output);

}  // namespace gemmtune
