#include "kernels_src/framework/gpu.h"

#include <bit>

#include "base/text.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/amd_arch.h"

namespace gemmtune::portable {

bool Serves(const v1::Device& device) {
  return ComputeCapability(device) >= 80 || FindAmdArch(device.arch()) != nullptr;
}

bool HasDependentLaunch(const v1::Device& device) { return ComputeCapability(device) >= 90; }

double LaunchMicros(const v1::Device& device) { return HasDependentLaunch(device) ? 1.2 : 2.5; }

v1::Launch& AddGpuLaunch(v1::Plan& plan, const v1::Device& device, const std::string& entry,
                         int threads, int binary) {
  v1::Launch& launch = AddLaunch(plan, entry, binary);
  launch.add_block(threads);
  launch.set_dependent(HasDependentLaunch(device));
  return launch;
}

std::optional<Skip> CheckSharedBytes(const v1::Device& device, int64_t bytes,
                                     std::string_view user) {
  if (bytes <= device.shared_bytes()) return std::nullopt;
  return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
              fmt::format("{} needs {} of shared memory, and a block may have {}", user,
                          FormatBytes(bytes), FormatBytes(device.shared_bytes()))};
}

int Log2(int64_t value) { return std::countr_zero(static_cast<uint64_t>(value)); }

int64_t PowerOfTwoFrom(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

}  // namespace gemmtune::portable
