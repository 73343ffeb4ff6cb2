// The compilers that kernels are built with at run time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/text.h"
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

// What a trial keeps of a compiler's log: a screenful, from the line of the first error.
inline std::string Excerpt(std::string_view log) {
  const size_t error = log.find("error");
  const size_t line = error == std::string_view::npos ? 0 : log.rfind('\n', error) + 1;
  return Printable(log.substr(line, log.find_last_not_of('\n') + 1 - line), 1500);
}

// What the log of `ptxas -v` says about a binary: the most that any of its kernels uses.
v1::Resources ParsePtxasLog(const std::string& log);

}  // namespace gemmtune
