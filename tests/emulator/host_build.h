// Builds a kernel's source for the emulator. Builds are kept in the build tree, by content.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace gemmtune {

// The newest on the PATH of those that know every architecture.
StatusOr<Path> FindClang();

// A shared object that the emulator can load. `text` is preprocessed as it would be for the GPU, by
// `options`: "--offload-arch=gfx942" and the definitions. INVALID_ARGUMENT, with the compiler's
// log, if it does not compile.
StatusOr<Path> BuildForHost(const std::string& text, const std::vector<std::string>& options);

// A source for NVIDIA, with this directory's cuda.cuh in place of the product's.
StatusOr<std::string> WithoutPtx(std::string text);

// What the product gives clang in place of HIP's headers. Name it to BuildForHost with -include.
Path HipPrelude();

// Where hip/clang.cc files the build that stands in for a real code object.
Path HostBuildOf(std::string_view code_object);

}  // namespace gemmtune
