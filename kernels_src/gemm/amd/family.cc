#include "kernels_src/families.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/gemm/amd/variant.h"

namespace gemmtune {
namespace amd {
namespace {

GemmSupport WithF32() {
  GemmSupport all = support::TensorCores();
  all.inputs.push_back(formats::kF32);
  return all;
}

class MatrixFamily final : public TypedFamily<Variant> {
 public:
  MatrixFamily() : TypedFamily("amd_matrix", WithF32()) {}

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const override {
    const AmdArch* const arch = FindAmdArch(target.device.arch());
    // Only an Instinct, with its waves of 64, has matrix instructions for f32.
    if (arch == nullptr || !MissingInstructions(target).empty() ||
        (spec.b == formats::kF32 && arch->wave_size != 64)) {
      return {};
    }
    return kParameters.ToConfigs(CandidatesOf(FamilyContext::Of(target)));
  }

  Variant VariantOf(const Target& target, const Config& config) const override {
    return {FamilyContext::Of(target), kParameters.From(config)};
  }
};

}  // namespace
}  // namespace amd

const Family& AmdMatrixFamily() { return Instance<amd::MatrixFamily>(); }

}  // namespace gemmtune
