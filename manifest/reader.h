// The TOML file that describes a user's kernel. See docs/own_kernels.md.
#pragma once

#include "base/files.h"
#include "base/status.h"
#include "gemmtune/v1/kernel.pb.h"

namespace gemmtune {

// Reads a manifest and the source that it names. The kernel passes CheckKernel; otherwise it is
// INVALID_ARGUMENT, with a line of "FILE:LINE: what is wrong" for each mistake.
StatusOr<v1::UserKernel> ReadManifest(const Path& path);

}  // namespace gemmtune
