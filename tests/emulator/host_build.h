// Builds a kernel's source for the emulator.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace gemmtune {

// Where builds are kept. It is in the build tree, and the tests share it.
Path HostBuildDirectory();

// A shared object that the emulator can load. `text` is preprocessed as it would be for the GPU, by
// `options`: "--offload-arch=gfx942" and the definitions. INVALID_ARGUMENT, with the compiler's
// log, if it does not compile.
StatusOr<Path> BuildForHost(const std::string& text, const std::vector<std::string>& options);

}  // namespace gemmtune
