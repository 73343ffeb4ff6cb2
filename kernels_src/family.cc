#include "kernels_src/family.h"

#include "base/numbers.h"
#include "base/text.h"

namespace gemmtune {

std::optional<Skip> CheckDivides(std::string_view extent_name, int64_t extent, const Config& config,
                                 const std::string& parameter) {
  const int tile = config.at(parameter);
  if (extent % tile == 0) return std::nullopt;
  return Skip{v1::TRIAL_STATUS_INDIVISIBLE, fmt::format("{}={} is not a multiple of {}={}",
                                                        extent_name, extent, parameter, tile)};
}

StatusOr<v1::Device> TypicalDevice(std::string_view arch) {
  if (arch != "sm_90" && arch != "sm_90a") {
    return BadInput("the architecture {} is unknown; there are kernels for sm_90 and cpu",
                    Quoted(arch));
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

}  // namespace gemmtune
