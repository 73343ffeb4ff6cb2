// The FILE of `shapes`, `batch` and `report`.
#pragma once

#include "base/status.h"
#include "client/cli/options.h"
#include "client/workloads/workload.h"

namespace gemmtune {

// Reads the file that the options name, and says on standard error what was left out or assumed.
StatusOr<Workload> LoadWorkload(const Options& options);

}  // namespace gemmtune
