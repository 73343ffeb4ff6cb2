#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "ops/amd_arch.h"
#include "runtime/hip/api.h"
#include "runtime/hip/hip.h"
#include "runtime/hip/hipblaslt.h"

namespace gemmtune {
namespace {

// The largest Infinity Cache of a Radeon. Too much only makes timing rotate through more inputs.
constexpr int64_t kAssumedGpuCacheBytes = 128 * kMiB;

std::string TextOf(const std::array<char, 256>& field) {
  return Printable({field.data(), strnlen(field.data(), field.size())}, field.size());
}

// On RDNA, HIP counts workgroup processors, each of which is two compute units.
bool CountsPairs(std::string_view arch) {
  return arch.starts_with("gfx10") || arch.starts_with("gfx11") || arch.starts_with("gfx120");
}

}  // namespace

v1::Device DescribeHipHardware(const hip::Properties& properties) {
  const std::string arch(WithoutFeatures(TextOf(properties.arch)));
  const std::string name = TextOf(properties.name);
  const int units = properties.multiprocessors * (CountsPairs(arch) ? 2 : 1);

  v1::Device device;
  device.set_backend(v1::BACKEND_HIP);
  device.set_arch(arch);
  device.set_name(name.empty() ? "AMD " + arch : name);
  device.set_multiprocessors(units);
  // Some cards have no unique id.
  device.set_uuid(
      fmt::format("{}@{:04x}:{:02x}:{:02x}",
                  absl::BytesToHexString({properties.uuid.data(), properties.uuid.size()}),
                  properties.pci_domain, properties.pci_bus, properties.pci_device));
  device.set_memory_bytes(static_cast<int64_t>(properties.memory_bytes));
  device.set_shared_bytes(static_cast<int64_t>(properties.shared_bytes));
  device.set_wave_size(properties.wave_size);

  // HIP reports one chiplet's L2, and nothing of the cache behind it.
  const AmdArch* const known = FindAmdArch(arch);
  device.set_cache_bytes(std::max<int64_t>(
      properties.l2_bytes, known == nullptr ? kAssumedGpuCacheBytes : known->cache_bytes));
  // An MI300A, or one partition of a GPU, has fewer chiplets of the same size.
  device.set_chiplets(known == nullptr ? 1
                                       : std::clamp(units * known->chiplets / known->compute_units,
                                                    1, known->chiplets));
  return device;
}

StatusOr<int> CountHipDevices() {
  GT_ASSIGN_OR_RETURN(const hip::Api* api, hip::Api::Get());
  int count = 0;
  const Status counted = api->Check(api->GetDeviceCount(&count), "hipGetDeviceCount");
  if (!counted.ok()) return Unmet("{}", MessageOf(counted));
  if (count == 0) return Unmet("HIP finds no GPU");
  return count;
}

StatusOr<v1::Device> DescribeHipDevice(int ordinal) {
  const hip::Api& api = **hip::Api::Get();
  hip::Properties properties{};
  GT_RETURN_IF_ERROR(
      api.Check(api.GetDevicePropertiesR0600(&properties, ordinal), "hipGetDeviceProperties"));

  v1::Device device = DescribeHipHardware(properties);
  device.set_id(fmt::format("hip:{}", ordinal));
  device.set_driver_version(api.version);
  device.set_library_version(hip::HipBlasLtVersion());
  device.set_feature_level(kFeatureLevel);
  return device;
}

}  // namespace gemmtune
