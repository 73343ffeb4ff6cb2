// The compilers that kernels are built with at run time.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// Implementations hold no state. Only Options is for the server's own process: the others load or
// start the compiler, which may crash.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // All that it is told beside a source's definitions.
  virtual std::vector<std::string> Options(const v1::Device& device) const = 0;

  // FAILED_PRECONDITION, with the way out, if it is not installed.
  virtual StatusOr<wire::Compiler> Identify() const = 0;

  // An error is one that may not happen again. A fault in the source is CompileOutput.rejection.
  virtual StatusOr<wire::CompileOutput> Compile(const wire::CompileJob& job) const = 0;
};

const Compiler& HostCompiler();
const Compiler& Nvrtc();

// `backend` is BACKEND_CPU or BACKEND_CUDA.
inline const Compiler& CompilerOf(v1::Backend backend) {
  return backend == v1::BACKEND_CUDA ? Nvrtc() : HostCompiler();
}

// How much of a compiler's log a trial keeps.
constexpr size_t kLongestLog = 1500;

// What the log of `ptxas -v` says about a binary: the most that any of its kernels uses.
v1::Resources ParsePtxasLog(const std::string& log);

}  // namespace gemmtune
