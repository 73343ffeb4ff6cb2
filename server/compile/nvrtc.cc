#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cstdlib>

#include "base/shared_library.h"
#include "base/text.h"
#include "server/compile/compiler.h"

namespace gemmtune {
namespace {

using Program = void*;

constexpr int kInvalidOption = 5;
constexpr int kCompilationError = 6;

struct NvrtcApi {
  int major = 0;
  int minor = 0;
  int (*Version)(int*, int*) = nullptr;
  const char* (*GetErrorString)(int) = nullptr;
  int (*CreateProgram)(Program*, const char*, const char*, int, const char**,
                       const char**) = nullptr;
  int (*DestroyProgram)(Program*) = nullptr;
  int (*CompileProgram)(Program, int, const char* const*) = nullptr;
  int (*GetProgramLogSize)(Program, size_t*) = nullptr;
  int (*GetProgramLog)(Program, char*) = nullptr;
  int (*GetCUBINSize)(Program, size_t*) = nullptr;
  int (*GetCUBIN)(Program, char*) = nullptr;
};

StatusOr<NvrtcApi> LoadApi() {
  StatusOr<SharedLibrary> library = SharedLibrary::Find({"libnvrtc.so.13", "libnvrtc.so.12"});
  if (!library.ok()) {
    return Unmet("{}; install NVRTC, or name its directory in GEMMTUNE_LIBRARY_PATH",
                 MessageOf(library.status()));
  }
  NvrtcApi api;
  library->Bind("nvrtcVersion", api.Version);
  library->Bind("nvrtcGetErrorString", api.GetErrorString);
  library->Bind("nvrtcCreateProgram", api.CreateProgram);
  library->Bind("nvrtcDestroyProgram", api.DestroyProgram);
  library->Bind("nvrtcCompileProgram", api.CompileProgram);
  library->Bind("nvrtcGetProgramLogSize", api.GetProgramLogSize);
  library->Bind("nvrtcGetProgramLog", api.GetProgramLog);
  library->Bind("nvrtcGetCUBINSize", api.GetCUBINSize);
  library->Bind("nvrtcGetCUBIN", api.GetCUBIN);
  GT_RETURN_IF_ERROR(library->status());
  api.Version(&api.major, &api.minor);
  // NVRTC opens this by its bare name, which fails in a directory that the loader does not search.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", api.major, api.minor);
  SharedLibrary::Open(library->path().parent_path() / builtins).IgnoreError();
  return api;
}

const StatusOr<NvrtcApi>& TheApi() {
  static const StatusOr<NvrtcApi> api = LoadApi();
  return api;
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

  StatusOr<wire::Compiler> Identify() const override {
    GT_ASSIGN_OR_RETURN(const NvrtcApi api, TheApi());
    wire::Compiler compiler;
    compiler.set_version(fmt::format("NVRTC {}.{}", api.major, api.minor));
    compiler.set_driver_version(api.major * 1000);
    return compiler;
  }

  StatusOr<wire::CompileOutput> Compile(const wire::CompileJob& job) const override {
    GT_ASSIGN_OR_RETURN(const NvrtcApi api, TheApi());
    std::vector<const char*> options;
    for (const std::string& option : job.options()) options.push_back(option.c_str());
    // Its own cache starts the driver, which is slow, and loses the assembler's log.
    if (std::pair(api.major, api.minor) >= std::pair(12, 9)) options.push_back("--no-cache");

    Program program = nullptr;
    int result =
        api.CreateProgram(&program, job.text().c_str(), job.name().c_str(), 0, nullptr, nullptr);
    if (result != 0) return Failure("nvrtcCreateProgram: {}", api.GetErrorString(result));
    const absl::Cleanup destroy = [&] { api.DestroyProgram(&program); };
    result = api.CompileProgram(program, static_cast<int>(options.size()), options.data());
    std::string log = FetchBytes(program, api.GetProgramLogSize, api.GetProgramLog);
    std::erase(log, '\0');

    wire::CompileOutput output;
    if (result == kCompilationError || result == kInvalidOption) {
      output.set_rejection(Excerpt(log));
      return output;
    }
    output.set_code(FetchBytes(program, api.GetCUBINSize, api.GetCUBIN));
    if (result != 0 || output.code().empty()) {
      return Failure("NVRTC gave no binary ({}): {}", api.GetErrorString(result), Excerpt(log));
    }
    *output.mutable_resources() = ParsePtxasLog(log);
    return output;
  }
};

}  // namespace

const Compiler& Nvrtc() {
  static const RuntimeCompiler nvrtc;
  return nvrtc;
}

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
