// The limit on a compiler's memory.
#pragma once

#include <cstdint>

#include "server/compile/compiler.h"

namespace gemmtune {

// The exit status of a process whose compiler gave up for want of memory.
constexpr int kOutOfMemoryExit = 71;

// RESOURCE_EXHAUSTED, naming the limit.
Status OutOfMemory(int64_t limit_bytes);

// For a worker. It compiles, with the job's limit on this process and on each that it starts. A
// compiler that reaches the limit gives OutOfMemory, or ends this process with kOutOfMemoryExit.
StatusOr<wire::CompileOutput> CompileWithinMemory(const Compiler& compiler,
                                                  const wire::CompileJob& job);

}  // namespace gemmtune
