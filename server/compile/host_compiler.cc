#include "base/process.h"
#include "base/text.h"
#include "server/compile/compiler.h"
#include "server/compile/program.h"

namespace gemmtune {
namespace {

constexpr const char* kProgram = "c++";

class Host final : public Compiler {
 public:
  // The features are named one by one, so that a plan can say which it needs.
  std::vector<std::string> Options(const v1::Device& device) const override {
    std::vector<std::string> options = {"-O3", "-std=c++20", "-shared", "-fPIC",
                                        "-ffp-contract=fast"};
    for (const std::string& feature : device.cpu_features()) options.push_back("-m" + feature);
    return options;
  }

  StatusOr<std::vector<ipc::Compiler>> Identify() const override {
    const StatusOr<Finished> run = RunProgram({kProgram, "--version"});
    if (!run.ok() || !run->exit.ok() || run->output.empty()) {
      return Unmet("no working {} is on the PATH; install g++ or clang", kProgram);
    }
    ipc::Compiler compiler;
    compiler.set_version(Printable(Split(run->output, "\n").front(), 200));
    return std::vector{compiler};
  }

  StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) const override {
    return CompileWithProgram({kProgram}, job);
  }
};

}  // namespace

const Compiler& HostCompiler() { return Instance<Host>(); }

}  // namespace gemmtune
