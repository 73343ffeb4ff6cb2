// The real clang, as GEMMTUNE_HIP_CLANG. Beside each code object that it makes, it builds the same
// source for the emulator, where the stand-in for HIP finds it.
#include <algorithm>
#include <cstdio>

#include "base/process.h"
#include "tests/emulator/host_build.h"

namespace gemmtune {
namespace {

Status BuildTwin(const Path& source, const Path& code_object, const CommandLine& command) {
  std::vector<std::string> options;
  std::ranges::copy_if(command, std::back_inserter(options), [](const std::string& word) {
    return word.starts_with("-D") || word.starts_with("--offload-arch=");
  });
  GT_ASSIGN_OR_RETURN(const std::string text, ReadFile(source));
  GT_ASSIGN_OR_RETURN(const Path built, BuildForHost(text, options));
  GT_ASSIGN_OR_RETURN(const std::string twin, ReadFile(built));
  GT_ASSIGN_OR_RETURN(const std::string code, ReadFile(code_object));
  return WriteFile(HostBuildOf(code), twin);
}

// A compile is "... SOURCE -o CODE_OBJECT ...".
StatusOr<int> Run(CommandLine command) {
  GT_ASSIGN_OR_RETURN(command.front(), FindClang());
  GT_ASSIGN_OR_RETURN(const Finished run, RunProgram(command));
  fmt::print("{}", run.output);
  if (!run.exit.ok()) return std::max(run.exit.code, 1);
  if (const auto flag = std::ranges::find(command, "-o"); flag != command.end()) {
    GT_RETURN_IF_ERROR(BuildTwin(flag[-1], flag[1], command));
  }
  return 0;
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) {
  const gemmtune::StatusOr<int> code = gemmtune::Run({argv, argv + argc});
  if (!code.ok()) fmt::print(stderr, "{}\n", gemmtune::MessageOf(code.status()));
  return code.value_or(2);
}
