#include "kernels_src/families.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/gemm/simt/variant.h"
#include "ops/amd_arch.h"

namespace gemmtune {
namespace f32 {
namespace {

class FmaFamily final : public TypedFamily<Variant> {
 public:
  FmaFamily()
      : TypedFamily("f32_fma", {.inputs = {formats::kF32},
                                .results = {v1::DATA_TYPE_F32},
                                .features = GemmSupport::kAnyLayout | GemmSupport::kBatches |
                                            GemmSupport::kBias | GemmSupport::kActivation}) {}

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& /*spec*/) const override {
    // An Instinct, with its waves of 64, has matrix instructions for f32.
    const AmdArch* const amd = FindAmdArch(target.device.arch());
    if (!portable::Serves(target.device) || (amd != nullptr && amd->wave_size != 32)) return {};
    return kParameters.ToConfigs(ListChoices(target));
  }

  Variant VariantOf(const Target& target, const Config& config) const override {
    return {target, kParameters.From(config)};
  }
};

}  // namespace
}  // namespace f32

const Family& F32Family() { return Instance<f32::FmaFamily>(); }

}  // namespace gemmtune
