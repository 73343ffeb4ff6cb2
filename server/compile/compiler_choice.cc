#include "server/compile/compiler_choice.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <string>
#include <vector>

#include "kernels_src/framework/nvidia_arch.h"

namespace gemmtune {
namespace {

constexpr int kMajor = 1000;

// "12.4" for 12040.
std::string VersionText(int version) {
  return fmt::format("{}.{}", version / kMajor, version % kMajor / 10);
}

// The first NVRTC that compiles the built-in kernels. It is zero for another vendor's device.
int LeastNvrtc(const v1::Device& device, const v1::Problem& problem) {
  const NvidiaArch* const arch = NearestNvidiaArch(device);
  if (arch == nullptr) return 0;
  const bool fp8_mma =
      (problem.dtype() == v1::DATA_TYPE_E4M3 || problem.quantize()) && arch->capability == 89;
  return fp8_mma ? kLeastNvrtcForFp8Mma : arch->least_nvrtc;
}

// Why the compiler does not suit, or nothing if it does.
std::string Objection(const ipc::Compiler& compiler, const v1::Device& device, int least_nvrtc) {
  if (compiler.cuda_version() < least_nvrtc) return "is too old";
  const auto& known = compiler.architectures();
  if (!known.empty() && !absl::c_linear_search(known, device.arch())) return "does not know it";
  if (device.driver_version() == 0 || compiler.driver_version() <= device.driver_version()) {
    return "";
  }
  return fmt::format("needs a driver of version {}, and {} has {}",
                     VersionText(compiler.driver_version()), device.id(),
                     VersionText(device.driver_version()));
}

std::string WayOut(const ipc::ProbeResult& found, const v1::Device& device, int least_nvrtc) {
  if (!found.compiler_error().empty()) return found.compiler_error();
  if (least_nvrtc == 0) return "install one that suits the device and its driver";
  const int driver_major = device.driver_version() / kMajor;
  const bool driver_too_old = driver_major > 0 && driver_major < least_nvrtc / kMajor;
  const std::string upper_limit =
      driver_major == 0 || driver_too_old ? "or later" : fmt::format("to {}.x", driver_major);
  return fmt::format("{}install NVRTC {} {}, and name its directory in GEMMTUNE_LIBRARY_PATH",
                     driver_too_old ? "upgrade the driver, " : "", VersionText(least_nvrtc),
                     upper_limit);
}

}  // namespace

StatusOr<const ipc::Compiler*> ChooseCompiler(const ipc::ProbeResult& found,
                                              const v1::Device& device,
                                              const v1::Problem& problem) {
  const int least_nvrtc = LeastNvrtc(device, problem);
  std::vector<std::string> causes;
  for (const ipc::Compiler& compiler : found.compilers()) {
    const std::string objection = Objection(compiler, device, least_nvrtc);
    if (objection.empty()) return &compiler;
    causes.push_back(compiler.version() + " " + objection);
  }
  causes.push_back(WayOut(found, device, least_nvrtc));
  return Unmet("there is no compiler for {}: {}", device.arch(), fmt::join(causes, "; "));
}

}  // namespace gemmtune
