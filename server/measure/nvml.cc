#include "server/measure/nvml.h"

#include <cstdint>
#include <string>

#include "base/shared_library.h"

namespace gemmtune {
namespace {

// These are nvmlMemory_t and nvmlUtilization_t. A result of zero is success.
struct NvmlMemory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct NvmlUtilization {
  unsigned kernels_percent;
  unsigned memory_percent;
};

struct NvmlApi {
  SharedLibrary library;
  int (*Init)() = library["nvmlInit_v2"];
  int (*GetHandleByUuid)(const char* uuid, void** device) = library["nvmlDeviceGetHandleByUUID"];
  int (*GetMemoryInfo)(void* device, NvmlMemory* memory) = library["nvmlDeviceGetMemoryInfo"];
  int (*GetUtilizationRates)(void* device, NvmlUtilization* utilization) =
      library["nvmlDeviceGetUtilizationRates"];
};

StatusOr<NvmlApi> LoadNvml() {
  // It comes with the driver. A toolkit's copy is a stub.
  GT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libnvidia-ml.so.1"));
  NvmlApi api{library};
  GT_RETURN_IF_ERROR(api.library.status());
  if (const int result = api.Init(); result != 0) return Unmet("nvmlInit: error {}", result);
  return api;
}

StatusOr<void*> HandleOf(const NvmlApi& api, const std::string& digits) {
  constexpr size_t kUuidDigits = 32;
  if (digits.size() != kUuidDigits) return Unmet("the device has no UUID");
  for (const char* kind : {"GPU", "MIG"}) {
    const std::string uuid =
        fmt::format("{}-{}-{}-{}-{}-{}", kind, digits.substr(0, 8), digits.substr(8, 4),
                    digits.substr(12, 4), digits.substr(16, 4), digits.substr(20));
    if (void* handle = nullptr; api.GetHandleByUuid(uuid.c_str(), &handle) == 0) return handle;
  }
  return Unmet("NVML does not know the device {}", digits);
}

}  // namespace

StatusOr<ipc::Load> ReadNvmlLoad(const v1::Device& device) {
  static const StatusOr<NvmlApi> api = LoadNvml();
  GT_RETURN_IF_ERROR(api.status());
  GT_ASSIGN_OR_RETURN(void* const handle, HandleOf(*api, device.uuid()));
  ipc::Load load;
  if (NvmlMemory memory{}; api->GetMemoryInfo(handle, &memory) == 0) {
    load.set_free_bytes(static_cast<int64_t>(memory.free));
  }
  NvmlUtilization utilization{};
  const bool idle =
      api->GetUtilizationRates(handle, &utilization) == 0 && utilization.kernels_percent == 0;
  load.set_activity(idle ? ipc::Load::IDLE : ipc::Load::BUSY);
  return load;
}

}  // namespace gemmtune
