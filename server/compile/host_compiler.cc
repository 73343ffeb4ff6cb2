#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "server/compile/compiler.h"

namespace gemmtune {
namespace {

constexpr const char* kProgram = "c++";

// A compiler that runs out of memory or disk fails with the same status, but points at no line.
bool PointsAtAnError(const std::string& log) {
  return std::ranges::any_of(Split(log, "\n"), [](const std::string& line) {
    const size_t label = line.find(": error: ");
    return label != std::string::npos && label > 0 && absl::ascii_isdigit(line[label - 1]);
  });
}

class Host final : public Compiler {
 public:
  // The features are named one by one, so that a plan can say which it needs.
  std::vector<std::string> Options(const v1::Device& device) const override {
    std::vector<std::string> options = {"-O3", "-std=c++20", "-shared", "-fPIC",
                                        "-ffp-contract=fast"};
    for (const std::string& feature : device.cpu_features()) options.push_back("-m" + feature);
    return options;
  }

  StatusOr<wire::Compiler> Identify() const override {
    const StatusOr<Finished> run = RunProgram({kProgram, "--version"});
    if (!run.ok() || !run->exit.ok() || run->output.empty()) {
      return Unmet("no working {} is on the PATH; install g++ or clang", kProgram);
    }
    wire::Compiler compiler;
    compiler.set_version(Printable(Split(run->output, "\n").front(), 200));
    return compiler;
  }

  StatusOr<wire::CompileOutput> Compile(const wire::CompileJob& job) const override {
    // The file's name is part of the binary, so it is the same every time.
    GT_ASSIGN_OR_RETURN(const TemporaryDirectory directory, TemporaryDirectory::Create());
    const Path source = directory.path() / "kernel.cc";
    const Path binary = directory.path() / "kernel.so";
    GT_RETURN_IF_ERROR(
        WriteFile(source, fmt::format("#line 1 {}\n{}", Quoted(job.name()), job.text())));

    CommandLine command = {kProgram, source, "-o", binary};
    command.insert(command.end(), job.options().begin(), job.options().end());
    setenv("LC_ALL", "C", /*replace=*/1);  // Its messages are read below.
    GT_ASSIGN_OR_RETURN(const Finished run, RunProgram(command));

    wire::CompileOutput output;
    const std::string log = Excerpt(run.output);
    if (run.exit.ok()) {
      GT_ASSIGN_OR_RETURN(*output.mutable_code(), ReadFile(binary));
    } else if (run.exit.code == 1 && PointsAtAnError(run.output)) {
      output.set_rejection(log);
    } else {
      return Failure("the compiler {}{}{}", run.exit.Describe(), log.empty() ? "" : ": ", log);
    }
    return output;
  }
};

}  // namespace

const Compiler& HostCompiler() {
  static const Host host;
  return host;
}

}  // namespace gemmtune
