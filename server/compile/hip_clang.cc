// Clang as a HIP compiler, for the architectures that hipRTC does not know or where there is none.
#include <absl/algorithm/container.h>

#include <utility>

#include "base/hash.h"
#include "runtime/hip/rocm.h"
#include "server/compile/code_object.h"
#include "server/compile/compiler.h"
#include "server/compile/hip_options.h"
#include "server/compile/program.h"

namespace gemmtune {
namespace {

// The first that has gfx942 and code objects of version 5, and one that is years away.
constexpr int kOldestVersion = 17;
constexpr int kNewestVersion = 30;

const std::string& Prelude() {
  static const std::vector<std::pair<const char*, const char*>> files = {
#include "hip_prelude.inc"
  };
  static const std::string text = fmt::format("#line 1 \"hip_prelude.cuh\"\n{}", files[0].second);
  return text;
}

struct ClangInstallation {
  std::string program;
  ipc::Compiler identity;
};

std::vector<std::string> Programs() {
  if (std::string named = Environment("GEMMTUNE_HIP_CLANG"); !named.empty()) return {named};
  std::vector<std::string> programs;
  for (int version = kNewestVersion; version >= kOldestVersion; --version) {
    programs.push_back(fmt::format("clang++-{}", version));
  }
  for (const Path& root : hip::RocmRoots()) programs.push_back(root / "llvm/bin/clang++");
  programs.emplace_back("clang++");
  return programs;
}

StatusOr<ClangInstallation> FindClang() {
  for (const std::string& program : Programs()) {
    const StatusOr<Finished> run =
        RunProgram({program, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"});
    if (!run.ok() || !run->exit.ok()) continue;
    ClangInstallation found{.program = program};
    const std::vector<std::string> lines = Split(Printable(run->output, run->output.size()), "\n");
    for (const std::string& line : lines) {
      if (line.starts_with("gfx")) found.identity.add_architectures(line);
    }
    if (!absl::c_linear_search(found.identity.architectures(), "gfx942")) continue;
    // The prelude is as much a part of the compiler as hipRTC's own header is.
    found.identity.set_version(
        fmt::format("{:.200} (prelude {:.8})", lines.front(), Sha256(Prelude())));
    found.identity.set_driver_version(kLeastHipDriver);
    return found;
  }
  return Unmet(
      "no clang++ for AMD GPUs was found; install clang-22 and lld-22, or name one in "
      "GEMMTUNE_HIP_CLANG");
}

const StatusOr<ClangInstallation>& InstalledClang() {
  static const StatusOr<ClangInstallation> found = FindClang();
  return found;
}

class Clang final : public Compiler {
 public:
  std::vector<std::string> Options(const v1::Device& device) const override {
    return HipOptions(device);
  }

  StatusOr<std::vector<ipc::Compiler>> Identify() const override {
    GT_RETURN_IF_ERROR(InstalledClang().status());
    return std::vector{InstalledClang()->identity};
  }

  StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) const override {
    GT_RETURN_IF_ERROR(InstalledClang().status());
    // Without -fuse-cuid=none, the binary holds a hash of the temporary file's path.
    GT_ASSIGN_OR_RETURN(
        ipc::CompileOutput output,
        CompileWithProgram({InstalledClang()->program, "-x", "hip", "--offload-device-only",
                            "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-fuse-cuid=none",
                            "-fno-crash-diagnostics"},
                           job, Prelude()));
    *output.mutable_resources() = ReadCodeObject(output.code());
    return output;
  }
};

}  // namespace

const Compiler& HipClang() { return Instance<Clang>(); }

}  // namespace gemmtune
