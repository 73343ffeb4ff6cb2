// The flags that several commands share. Parsing stores their values in `options`.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "client/cli/options.h"

namespace gemmtune {

// A flag or an argument whose text goes to `text`, and which --help shows as `value`. It refuses an
// empty one, as from a shell variable that is not set, which must not pass for a flag left out.
CLI::Option* AddText(CLI::App& app, const std::string& name, std::string& text,
                     const std::string& value, const std::string& help);

// --db.
void AddStoreFlag(CLI::App& app, Options& options);
// That, --server with its credentials, and --json.
void AddCommonFlags(CLI::App& app, Options& options);

// --shape, --dtype and the other fields of a Problem.
void AddProblemFlags(CLI::App& app, Options& options);
// --set, its short forms, and --no-library.
void AddScopeFlags(CLI::App& app, Options& options);
// --exhaustive, --force and the limits on time.
void AddEffortFlags(CLI::App& app, Options& options);

CLI::Option* AddTargetFlag(CLI::App& app, Options& options);
// --device, or --target in its place.
void AddDeviceFlag(CLI::App& app, Options& options);

// FILE, which it returns, and the flags for a model's configuration.
CLI::Option* AddWorkloadFile(CLI::App& app, Options& options);

}  // namespace gemmtune
