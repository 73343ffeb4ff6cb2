#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/shared_library.h"
#include "base/text.h"
#include "server/compile/compiler.h"

namespace gemmtune {
namespace {

constexpr int kInvalidOption = 5;

struct NvrtcApi {
  SharedLibrary library;
  rtc::Api rtc = BindRtc(library, "nvrtc", "CUBIN");
  int (*Version)(int*, int*) = library["nvrtcVersion"];
  int (*GetNumSupportedArchs)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*GetSupportedArchs)(int*) = library["nvrtcGetSupportedArchs"];
  int major = 0;
  int minor = 0;
};

const std::vector<std::string> kNvrtcNames = {"libnvrtc.so.13", "libnvrtc.so.12"};

StatusOr<NvrtcApi> LoadApi(const std::string& path) {
  StatusOr<SharedLibrary> library =
      path.empty() ? SharedLibrary::Find(kNvrtcNames) : SharedLibrary::Open(path);
  GT_RETURN_IF_ERROR(library.status());
  NvrtcApi api{*library};
  GT_RETURN_IF_ERROR(api.library.status());
  api.Version(&api.major, &api.minor);
  // NVRTC opens this by its bare name, which fails in a directory that the loader does not search.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", api.major, api.minor);
  SharedLibrary::Open(library->path().parent_path() / builtins).IgnoreError();
  return api;
}

// `path` is as CompileJob.compiler_path.
StatusOr<NvrtcApi> ApiAt(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, StatusOr<NvrtcApi>> apis;
  const std::lock_guard lock(mutex);
  if (!apis.contains(path)) apis.emplace(path, LoadApi(path));
  return apis.at(path);
}

ipc::Compiler Describe(const NvrtcApi& api, const std::string& path) {
  ipc::Compiler compiler;
  compiler.set_version(fmt::format("NVRTC {}.{}", api.major, api.minor));
  compiler.set_path(path);
  compiler.set_cuda_version(api.major * 1000 + api.minor * 10);
  compiler.set_driver_version(api.major * 1000);
  int count = 0;
  api.GetNumSupportedArchs(&count);
  std::vector<int> capabilities(count);
  api.GetSupportedArchs(capabilities.data());
  for (const int each : capabilities) compiler.add_architectures(fmt::format("sm_{}", each));
  return compiler;
}

// The whole number that ends just before `label` in `line`, or zero.
int NumberBefore(const std::string& line, std::string_view label) {
  const size_t end = line.find(label);
  if (end == std::string::npos || end == 0) return 0;
  const size_t start = line.find_last_not_of("0123456789", end - 1) + 1;
  return static_cast<int>(std::strtol(line.c_str() + start, nullptr, 10));
}

class RuntimeCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const v1::Device& device) const override {
    // Hopper's matrix instructions exist only under this name.
    const std::string arch = device.arch() == "sm_90" ? "sm_90a" : device.arch();
    return {"--gpu-architecture=" + arch, "-std=c++20", "-default-device", "--ptxas-options=-v"};
  }

  StatusOr<std::vector<ipc::Compiler>> Identify() const override {
    const StatusOr<std::vector<SharedLibrary>> libraries = SharedLibrary::FindAll(kNvrtcNames);
    Status status = libraries.status();
    std::vector<ipc::Compiler> found;
    for (const SharedLibrary& library : libraries.value_or(std::vector<SharedLibrary>())) {
      const StatusOr<NvrtcApi> api = ApiAt(library.path());
      status.Update(api.status());
      if (!api.ok()) continue;
      const ipc::Compiler compiler = Describe(*api, library.path());
      if (std::ranges::count(found, compiler.version(), &ipc::Compiler::version) == 0) {
        found.push_back(compiler);
      }
    }
    if (!found.empty()) return found;
    return Unmet("{}; install NVRTC, or name its directory in GEMMTUNE_LIBRARY_PATH",
                 MessageOf(status));
  }

  StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) const override {
    GT_ASSIGN_OR_RETURN(const NvrtcApi api, ApiAt(job.compiler_path()));
    std::vector<std::string> options(job.options().begin(), job.options().end());
    // Its own cache starts the driver, which is slow, and loses the assembler's log.
    if (std::pair(api.major, api.minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");

    const auto [result, log, code] = RunRtc(api.rtc, job.text(), job.name(), options);

    ipc::CompileOutput output;
    if (result == rtc::kCompilationError || result == kInvalidOption) {
      output.set_rejection(Excerpt(log));
      return output;
    }
    if (code.empty()) {
      return Failure("NVRTC gave no binary ({}): {}", api.rtc.GetErrorString(result), Excerpt(log));
    }
    output.set_code(code);
    *output.mutable_resources() = ParsePtxasLog(log);
    return output;
  }
};

}  // namespace

const Compiler& Nvrtc() { return Instance<RuntimeCompiler>(); }

v1::Resources ParsePtxasLog(const std::string& log) {
  constexpr int kMostNotes = 4;
  v1::Resources resources;
  for (const std::string& line : Split(log, "\n")) {
    if (const size_t note = line.find("(C75"); note != std::string::npos) {
      if (resources.notes_size() < kMostNotes)
        resources.add_notes(Printable(line.substr(note), 200));
      continue;
    }
    resources.set_registers(std::max(resources.registers(), NumberBefore(line, " registers")));
    resources.set_spill_bytes(
        std::max(resources.spill_bytes(), NumberBefore(line, " bytes spill stores")));
  }
  return resources;
}

}  // namespace gemmtune
