// `export`.
#pragma once

#include <string>

#include "base/status.h"
#include "client/cli/options.h"
#include "client/rpc/connection.h"

namespace gemmtune {

// Writes the snapshot, but never over a database, and sets `output` to what it holds.
Status RunExport(Connection& connection, const Options& options, std::string& output);

}  // namespace gemmtune
