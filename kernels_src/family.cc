#include "kernels_src/family.h"

#include "base/numbers.h"
#include "base/text.h"
#include "ops/amd_arch.h"
#include "ops/product.h"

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
  if (arch != "sm_90" && arch != "sm_90a") {
    std::string known = "sm_90";
    for (const AmdArch& amd : kAmdArchs) known += fmt::format(", {}", amd.name);
    return BadInput("the architecture {} is unknown; there are kernels for {} and cpu",
                    Quoted(arch), known);
  }
  v1::Device device;  // An H100 SXM.
  device.set_backend(v1::BACKEND_CUDA);
  device.set_arch("sm_90");
  device.set_multiprocessors(132);
  device.set_memory_bytes(80 * kGiB);
  device.set_cache_bytes(50 * kMiB);
  device.set_shared_bytes(227 * kKiB);
  return device;
}

std::string MissingInstructions(const Target& target) {
  const AmdArch* const arch = FindAmdArch(target.device.arch());
  const std::optional<Product> product = Product::Of(target.problem);
  if (arch == nullptr || !product.has_value()) return "";
  if (product->type == v1::DATA_TYPE_F32 && arch->wave_size == 32) {
    return fmt::format("{} has no f32 matrix instructions; use bf16 or f16", arch->name);
  }
  if (!product->scaled || arch->fp8 != Fp8Encoding::kNone) return "";
  std::vector<std::string_view> others;
  for (const AmdArch& other : kAmdArchs) {
    if (other.fp8 != Fp8Encoding::kNone) others.push_back(other.name);
  }
  return fmt::format("{} has no FP8 matrix instructions; of AMD's architectures, {} have them",
                     arch->name, fmt::join(others, ", "));
}

}  // namespace gemmtune
