#include "kernels_src/families.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/sm80/variant.h"

namespace gemmtune {
namespace ampere {
namespace {

constexpr size_t kMostCandidates = 96;

constexpr auto kParameters = ParametersOf<Choices>({
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"block_k", &Choices::block_k},
    {"warps", &Choices::warps},
    {"warps_k", &Choices::warps_k},
    {"stages", &Choices::stages},
    {"split_k", &Choices::split_k},
    {"persistent", &Choices::persistent},
    {"realign", &Choices::realign},
});

class MmaFamily final : public TypedFamily<Variant> {
 public:
  MmaFamily() : TypedFamily("ampere_mma", support::TensorCores()) {}

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& /*spec*/) const override {
    if (NearestNvidiaArch(target.device) == nullptr || !MissingInstructions(target).empty()) {
      return {};
    }
    return RankedByEstimate(*this, target,
                            kParameters.ToConfigs(ListCandidates(FamilyContext::Of(target))),
                            kMostCandidates);
  }

  Variant VariantOf(const Target& target, const Config& config) const override {
    return {FamilyContext::Of(target), kParameters.From(config)};
  }
};

}  // namespace
}  // namespace ampere

const Family& AmpereFamily() { return Instance<ampere::MmaFamily>(); }

}  // namespace gemmtune
