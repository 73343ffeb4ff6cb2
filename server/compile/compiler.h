// The compilers that kernels are built with at run time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/instance.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "base/status.h"
#include "base/text.h"
#include "gemmtune/v1/device.pb.h"
#include "server/compile/rtc_api.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// Implementations hold no state. Only Options is for the server's own process: the others load or
// start the compiler, which may crash.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // All that it is told beside a source's definitions.
  virtual std::vector<std::string> Options(const v1::Device& device) const = 0;

  // Its installations, in order of preference. FAILED_PRECONDITION, with the way out, for none.
  virtual StatusOr<std::vector<ipc::Compiler>> Identify() const = 0;

  // An error is one that may not happen again. A fault in the source is CompileOutput.rejection.
  virtual StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) const = 0;
};

const Compiler& HostCompiler();
const Compiler& Nvrtc();
const Compiler& HipRtc();
const Compiler& HipClang();

// Returns them in order of preference. They all take the same options.
std::vector<const Compiler*> CompilersOf(v1::Backend backend);
inline const Compiler& CompilerOf(v1::Backend backend) { return *CompilersOf(backend).front(); }

// The job's text, under its name in the compiler's messages. No file is given that name.
std::string NamedText(const ipc::CompileJob& job);

// `prefix` starts the library's symbols, and `binary` is its word for what it makes.
rtc::Api BindRtc(SharedLibrary& library, const std::string& prefix, const std::string& binary);

struct RtcOutcome {
  int result = 0;
  std::string log;
  std::string code;  // It is empty after any failure.
};

RtcOutcome RunRtc(const rtc::Api& api, const std::string& text, const std::string& name,
                  const std::vector<std::string>& options);

// What a trial keeps of a compiler's log: a screenful, from the line of the first error.
std::string Excerpt(std::string_view log);

// The error for a compiler that ended without a verdict. It is ABORTED if the compiler crashed.
Status CompilerDied(const Exit& exit, const std::string& log);

// Whether a log says that the kernel needs more LDS, registers or stack than an AMD GPU has.
bool IsOverLimit(std::string_view log);

// Whether the log of GCC or clang has an error that the same source will always give.
bool BlamesTheSource(const std::string& log);

// What the log of `ptxas -v` says about a binary: the most that any of its kernels uses.
v1::Resources ParsePtxasLog(const std::string& log);

}  // namespace gemmtune
