// `compile`.
#pragma once

#include <string>

#include "base/status.h"
#include "client/cli/options.h"
#include "client/rpc/connection.h"

namespace gemmtune {

// Creates the directory of --output, if there is that flag.
Status MakeOutputDirectory(const Options& options);

// With --output it keeps each plan and binary there. It fails if every compile did.
Status RunCompile(Connection& connection, const v1::CompileRequest& request, const Options& options,
                  std::string& output);

}  // namespace gemmtune
