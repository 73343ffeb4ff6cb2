#include <cstdlib>

#include "runtime/hip/rocm.h"
#include "server/compile/code_object.h"
#include "server/compile/compiler.h"
#include "server/compile/hip_options.h"

namespace gemmtune {
namespace {

struct Installation {
  rtc::Api api;
  ipc::Compiler identity;
};

// "6.3.42134" for a library whose file is libhiprtc.so.6.3.42134.
std::string VersionOf(const SharedLibrary& library) {
  std::error_code ignored;
  const std::string name = weakly_canonical(library.path(), ignored).filename();
  const size_t end = name.find(".so.");
  return end == std::string::npos ? "?" : Printable(name.substr(end + 4), 64);
}

// hiprtcVersion gives 9.0 in every release. Some packages cut the files' names short too, and the
// size of the compiler tells those apart.
std::string Describe(const SharedLibrary& hiprtc, const SharedLibrary& comgr) {
  std::error_code ignored;
  return fmt::format("hipRTC {} (comgr {}+{:x})", VersionOf(hiprtc), VersionOf(comgr),
                     file_size(comgr.path(), ignored));
}

StatusOr<Installation> Load() {
  setenv("AMD_COMGR_CACHE", "0", /*replace=*/1);  // The store is the cache.
  GT_ASSIGN_OR_RETURN(SharedLibrary hiprtc, hip::FindRocmLibrary("libhiprtc", {7, 6}));
  GT_ASSIGN_OR_RETURN(SharedLibrary comgr,
                      hip::FindRocmLibraryBeside(hiprtc.path(), "libamd_comgr", {3, 2}));
  Installation found{BindRtc(hiprtc, "hiprtc", "Code")};
  // comgr is the compiler behind hipRTC.
  int (*const get_isa_count)(size_t * count) = comgr["amd_comgr_get_isa_count"];
  int (*const get_isa_name)(size_t index, const char** name) = comgr["amd_comgr_get_isa_name"];
  GT_RETURN_IF_ERROR(hiprtc.status());
  GT_RETURN_IF_ERROR(comgr.status());

  // It crashes on an architecture that is not among these.
  size_t count = 0;
  get_isa_count(&count);
  for (size_t i = 0; i < count; ++i) {
    const char* isa = nullptr;  // "amdgcn-amd-amdhsa--gfx942".
    if (get_isa_name(i, &isa) != 0) continue;
    const std::string name = isa;
    if (const size_t start = name.find("gfx"); start != std::string::npos) {
      found.identity.add_architectures(Printable(name.substr(start), 64));
    }
  }
  if (found.identity.architectures().empty()) return Unmet("comgr knows no architecture");
  found.identity.set_version(Describe(hiprtc, comgr));
  found.identity.set_driver_version(kLeastHipDriver);
  return found;
}

StatusOr<const Installation*> Installed() {
  static const StatusOr<Installation> found = Load();
  if (found.ok()) return &*found;
  return Unmet("{}; install ROCm 6 or 7, or name its directory in ROCM_PATH",
               MessageOf(found.status()));
}

class HipRuntimeCompiler final : public Compiler {
 public:
  std::vector<std::string> Options(const v1::Device& device) const override {
    return HipOptions(device);
  }

  StatusOr<std::vector<ipc::Compiler>> Identify() const override {
    GT_ASSIGN_OR_RETURN(const Installation* found, Installed());
    return std::vector{found->identity};
  }

  StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) const override {
    GT_ASSIGN_OR_RETURN(const Installation* found, Installed());
    // It writes the text to a file of this name.
    const auto [result, log, code] = RunRtc(found->api, NamedText(job), "kernel.hip",
                                            {job.options().begin(), job.options().end()});

    // A full disk gives the same result as a fault in the source.
    ipc::CompileOutput output;
    if (result == rtc::kCompilationError && BlamesTheSource(log)) {
      output.set_rejection(Excerpt(log));
      return output;
    }
    if (code.empty()) {
      return Failure("hipRTC gave no binary ({}): {}", found->api.GetErrorString(result),
                     Excerpt(log));
    }
    output.set_code(code);
    *output.mutable_resources() = ReadCodeObject(code);
    return output;
  }
};

}  // namespace

const Compiler& HipRtc() { return Instance<HipRuntimeCompiler>(); }

}  // namespace gemmtune
