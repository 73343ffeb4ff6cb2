#include <absl/strings/escaping.h>

#include "runtime/cuda/api.h"
#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/cuda.h"

namespace gemmtune {

StatusOr<int> CountCudaDevices() {
  GT_ASSIGN_OR_RETURN(const cuda::Api* api, cuda::Api::Get());
  int count = 0;
  GT_RETURN_IF_ERROR(api->Check(api->DeviceGetCount(&count), "cuDeviceGetCount"));
  if (count == 0) return Unmet("the driver finds no GPU");
  return count;
}

StatusOr<v1::Device> DescribeCudaDevice(int ordinal) {
  const cuda::Api& api = **cuda::Api::Get();

  std::array<char, 256> name{};
  std::array<char, 16> uuid{};
  size_t memory_bytes = 0;
  int driver_version = 0;
  GT_RETURN_IF_ERROR(
      api.Check(api.DeviceGetName(name.data(), name.size() - 1, ordinal), "cuDeviceGetName"));
  GT_RETURN_IF_ERROR(api.Check(api.DeviceGetUuid(uuid.data(), ordinal), "cuDeviceGetUuid"));
  GT_RETURN_IF_ERROR(api.Check(api.DeviceTotalMem(&memory_bytes, ordinal), "cuDeviceTotalMem"));
  GT_RETURN_IF_ERROR(api.Check(api.DriverGetVersion(&driver_version), "cuDriverGetVersion"));
  const auto attribute = [&](cuda::DeviceAttribute which) {
    int value = 0;
    api.DeviceGetAttribute(&value, which, ordinal);
    return value;
  };

  v1::Device device;
  device.set_backend(v1::BACKEND_CUDA);
  device.set_arch(fmt::format("sm_{}{}", attribute(cuda::kComputeCapabilityMajor),
                              attribute(cuda::kComputeCapabilityMinor)));
  device.set_name(name.data());
  device.set_multiprocessors(attribute(cuda::kMultiprocessorCount));
  device.set_id(fmt::format("cuda:{}", ordinal));
  device.set_uuid(absl::BytesToHexString({uuid.data(), uuid.size()}));
  device.set_memory_bytes(static_cast<int64_t>(memory_bytes));
  device.set_cache_bytes(attribute(cuda::kL2CacheSize));
  device.set_shared_bytes(attribute(cuda::kMostSharedBytesOptIn));
  device.set_driver_version(driver_version);
  device.set_library_version(cuda::CublasLtVersion());
  device.set_feature_level(kFeatureLevel);
  return device;
}

}  // namespace gemmtune
