#include "kernels_src/gemm/sm90/family.h"

#include <algorithm>

namespace gemmtune::hopper {

int SlicesFor(const Variant& variant, int blocks) {
  constexpr int kLeastSteps = 4;
  if (variant.grouped() || variant.quantized.has_value() || variant.spec.gated ||
      variant.spec.residual)
    return 1;
  const auto filling = static_cast<int64_t>(blocks / variant.TypicalBlocks());
  return std::max<int64_t>(std::min(filling, variant.Steps() / kLeastSteps), 1);
}

GemmSupport HopperFamily::SupportOf(Rows rows) {
  if (rows == Rows::kPackedWeights) return support::Mx();
  if (rows == Rows::kMixedInput) return support::MixedInput(GemmSupport::kResidual);
  return support::TensorCores(GemmSupport::kResidual |
                              (rows == Rows::kTokens ? GemmSupport::kGated : 0));
}

std::vector<Config> HopperFamily::Enumerate(const Target& target, const GemmSpec& /*spec*/) const {
  if (target.device.arch() != "sm_90") return {};
  const FamilyContext context = FamilyContext::Of(target, rows_);
  Listing listing(context);
  List(context, listing);
  return std::move(listing).Configs();
}

}  // namespace gemmtune::hopper
