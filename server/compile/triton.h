// Triton, which runs in a Python that a compile worker starts once and keeps.
#pragma once

#include <string_view>

#include "base/status.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// The first Python that has Triton. FAILED_PRECONDITION says which were tried. For a worker only.
StatusOr<ipc::Compiler> FindTriton();

// It returns what Compiler::Compile does. For a worker only, on one thread.
StatusOr<ipc::CompileOutput> CompileWithTriton(const ipc::CompileJob& job);

// Whether an ipc::Compiler's version is one of Triton's.
inline bool IsTriton(std::string_view version) { return version.starts_with("Triton "); }

}  // namespace gemmtune
