// `list`.
#pragma once

#include <string>

#include "base/status.h"
#include "client/cli/options.h"
#include "client/rpc/connection.h"

namespace gemmtune {

// Sets `output` to the winners, or with --misses to what lacks one.
Status RunList(Connection& connection, const Options& options, std::string& output);

}  // namespace gemmtune
