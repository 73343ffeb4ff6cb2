#include "runtime/devices.h"

#include <absl/strings/numbers.h>

#include <map>
#include <mutex>

#include "base/text.h"
#include "ops/names.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "runtime/hip/hip.h"

namespace gemmtune {
namespace {

StatusOr<int> CountGpus(v1::Backend backend) {
  if (backend == v1::BACKEND_CUDA) return CountCudaDevices();
  if (backend == v1::BACKEND_HIP) return CountHipDevices();
  return Unmet("this release has no driver for {} devices", NameOf(backend));
}

StatusOr<v1::Device> DescribeGpu(DeviceId id) {
  return (id.backend == v1::BACKEND_CUDA ? DescribeCudaDevice : DescribeHipDevice)(id.ordinal);
}

StatusOr<std::unique_ptr<Driver>> MakeDriver(DeviceId id) {
  if (id.backend == v1::BACKEND_CPU) return MakeCpuDriver();
  GT_ASSIGN_OR_RETURN(const int count, CountGpus(id.backend));
  if (id.ordinal >= count) {
    return Unmet("there is no {}; the last is {}:{}", id.ToString(), NameOf(id.backend), count - 1);
  }
  GT_ASSIGN_OR_RETURN(const v1::Device device, DescribeGpu(id));
  return (id.backend == v1::BACKEND_CUDA ? MakeCudaDriver : MakeHipDriver)(id.ordinal, device);
}

}  // namespace

StatusOr<DeviceId> DeviceId::Parse(std::string_view text) {
  if (text == "cpu") return DeviceId{};
  const std::vector<std::string> parts = Split(text, ":");
  DeviceId id{.backend = parts[0] == "hip" ? v1::BACKEND_HIP : v1::BACKEND_CUDA};
  const bool numbered =
      parts.size() == 2 && absl::SimpleAtoi(parts[1], &id.ordinal) && id.ordinal >= 0;
  if (parts[0] != NameOf(id.backend) || (parts.size() > 1 && !numbered)) {
    return BadInput("the device {} is unknown; name one as cpu, cuda:N or hip:N", Quoted(text));
  }
  return id;
}

std::string DeviceId::ToString() const {
  return backend == v1::BACKEND_CPU ? "cpu" : fmt::format("{}:{}", NameOf(backend), ordinal);
}

StatusOr<std::vector<v1::Device>> ListDevices(v1::Backend backend) {
  if (backend == v1::BACKEND_CPU) return std::vector{DescribeCpu()};
  GT_ASSIGN_OR_RETURN(const int count, CountGpus(backend));
  std::vector<v1::Device> devices(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    GT_ASSIGN_OR_RETURN(devices[ordinal], DescribeGpu({backend, ordinal}));
  }
  return devices;
}

StatusOr<Driver*> OpenDriver(DeviceId id) {
  // Never destroyed: other threads may still be launching while the process exits.
  static auto& drivers = *new std::map<std::string, std::unique_ptr<Driver>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Driver>& driver = drivers[id.ToString()];
  if (driver == nullptr) {
    GT_ASSIGN_OR_RETURN(driver, MakeDriver(id));
  }
  return driver.get();
}

StatusOr<std::unique_ptr<DeviceContext>> OpenContext(DeviceId id) {
  GT_ASSIGN_OR_RETURN(Driver * driver, OpenDriver(id));
  if (id.backend == v1::BACKEND_CPU) return MakeCpuContext(*driver);
  if (id.backend == v1::BACKEND_HIP) return MakeHipContext(*driver, id.ordinal);
  return MakeCudaContext(*driver, id.ordinal);
}

}  // namespace gemmtune
