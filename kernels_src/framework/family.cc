#include "kernels_src/framework/family.h"

#include "base/numbers.h"
#include "base/text.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "ops/amd_arch.h"
#include "ops/gemm_spec.h"

namespace gemmtune {
namespace {

v1::Device TypicalAmdDevice(const AmdArch& arch) {
  v1::Device device;
  device.set_backend(v1::BACKEND_HIP);
  device.set_arch(std::string(arch.name));
  device.set_multiprocessors(arch.compute_units);
  device.set_memory_bytes(arch.memory_bytes);
  device.set_cache_bytes(arch.cache_bytes);
  device.set_shared_bytes(arch.lds_bytes);
  device.set_wave_size(arch.wave_size);
  device.set_chiplets(arch.chiplets);
  return device;
}

v1::Device TypicalNvidiaDevice(const NvidiaArch& arch) {
  v1::Device device;
  device.set_backend(v1::BACKEND_CUDA);
  device.set_arch(fmt::format("sm_{}", arch.capability));
  device.set_multiprocessors(arch.multiprocessors);
  device.set_memory_bytes(arch.memory_gib * kGiB);
  device.set_cache_bytes(arch.cache_mib * kMiB);
  device.set_shared_bytes(arch.shared_kib * kKiB);
  return device;
}

bool MultipliesFp8(const GemmSpec& spec) {
  return spec.b.element == v1::DATA_TYPE_E4M3 && !spec.dequantizes();
}

std::string MissingOnAmd(const AmdArch& arch, const GemmSpec& spec) {
  if (!MultipliesFp8(spec) || arch.fp8 != Fp8Encoding::kNone) return "";
  std::vector<std::string_view> others;
  for (const AmdArch& other : kAmdArchs) {
    if (other.fp8 != Fp8Encoding::kNone) others.push_back(other.name);
  }
  return fmt::format("{} has no FP8 matrix instructions; of AMD's architectures, {} have them",
                     arch.name, fmt::join(others, ", "));
}

std::string MissingOnNvidia(const v1::Device& device, const std::optional<GemmSpec>& spec) {
  if (spec.has_value() && MultipliesFp8(*spec) && ComputeCapability(device) < kLeastFp8Capability) {
    return fmt::format("{} has no FP8 matrix instructions; NVIDIA's GPUs have them from sm_{} on",
                       device.arch(), kLeastFp8Capability);
  }
  if (NearestNvidiaArch(device) != nullptr) return "";
  return fmt::format("{} has neither cp.async nor bf16; NVIDIA's GPUs have them from sm_{} on",
                     device.arch(), kNvidiaArchs.front().capability);
}

}  // namespace

std::optional<Skip> CheckDivides(std::string_view extent_name, int64_t extent, const Config& config,
                                 const std::string& parameter) {
  const int tile = config.at(parameter);
  if (extent % tile == 0) return std::nullopt;
  return Skip{v1::TRIAL_STATUS_INDIVISIBLE, fmt::format("{}={} is not a multiple of {}={}",
                                                        extent_name, extent, parameter, tile)};
}

StatusOr<v1::Device> TypicalDevice(std::string_view arch) {
  if (const AmdArch* amd = FindAmdArch(arch)) return TypicalAmdDevice(*amd);
  std::vector<std::string> known;
  for (const NvidiaArch& nvidia : kNvidiaArchs) {
    v1::Device device = TypicalNvidiaDevice(nvidia);
    if (arch == device.arch() || arch == device.arch() + "a") return device;
    known.push_back(device.arch());
  }
  for (const AmdArch& amd : kAmdArchs) known.emplace_back(amd.name);
  return BadInput("the architecture {} is unknown; there are kernels for {} and cpu", Quoted(arch),
                  fmt::join(known, ", "));
}

std::string MissingInstructions(const Target& target) {
  const std::optional<GemmSpec> spec = GemmSpec::Of(target.problem);
  if (ComputeCapability(target.device) != 0) return MissingOnNvidia(target.device, spec);
  const AmdArch* const amd = FindAmdArch(target.device.arch());
  return amd != nullptr && spec.has_value() ? MissingOnAmd(*amd, *spec) : "";
}

}  // namespace gemmtune
