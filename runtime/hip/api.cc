#include "runtime/hip/api.h"

#include <unistd.h>

#include "runtime/hip/rocm.h"

namespace gemmtune::hip {
namespace {

// `cause` is why the runtime did not start. With no kernel driver, mending that would not help.
Status NoRuntime(const Status& cause) {
  const bool has_driver = access("/dev/kfd", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
  if (!has_driver) return Unmet("this host has no AMD GPU (there is no /dev/kfd)");
  return Unmet("{}; install ROCm 6 or 7, or name its directory in ROCM_PATH", MessageOf(cause));
}

StatusOr<Api> LoadApi() {
  StatusOr<SharedLibrary> library = FindRocmLibrary("libamdhip64", {7, 6});
  if (!library.ok()) return NoRuntime(library.status());
  Api api{};
#define GT_BIND(name) api.name = (*library)["hip" #name];
  GT_HIP_FUNCTIONS(GT_BIND)
#undef GT_BIND
  if (!library->status().ok()) {
    return Unmet("HIP is older than ROCm 6: {}", MessageOf(library->status()));
  }
  if (const Status started = api.Check(api.Init(0), "hipInit"); !started.ok()) {
    const bool denied = access("/dev/kfd", F_OK) == 0 && access("/dev/kfd", R_OK | W_OK) != 0;
    return Unmet("{}{}", MessageOf(started),
                 denied ? "; this user may not open /dev/kfd, and should join its group" : "");
  }
  int version = 0;  // 60342134 is 6.3.42134.
  GT_RETURN_IF_ERROR(api.Check(api.RuntimeGetVersion(&version), "hipRuntimeGetVersion"));
  api.version = version / 10'000'000 * 1000 + version / 100'000 % 100 * 10;
  api.path = library->path();
  return api;
}

}  // namespace

StatusOr<const Api*> Api::Get() {
  static const auto& api = *new StatusOr<Api>(LoadApi());
  GT_RETURN_IF_ERROR(api.status());
  return &*api;
}

Status Api::ErrorOf(int result, std::string_view what) const {
  GetLastError();  // Left there, it would fail PyTorch's next launch on this thread.
  return GpuError("HIP", result, GetErrorString(result), what);
}

bool Api::IsCapturing(void* stream) const {
  CaptureStatus status = kNotCapturing;
  if (StreamIsCapturing(stream, &status) == 0) return status != kNotCapturing;
  GetLastError();  // Asking about the default stream fails while another is captured.
  return true;
}

}  // namespace gemmtune::hip
