#include "kernels_src/gemm/sm90/family.h"

#include <algorithm>

#include "kernels_src/steps/reduce.h"

namespace gemmtune::hopper {

int SlicesFor(const Variant& variant, int blocks) {
  constexpr int kLeastSteps = 4;
  if (variant.quantized.has_value() || !CanReduce(variant.spec)) return 1;
  const auto filling = static_cast<int64_t>(blocks / variant.TypicalBlocks());
  return std::max<int64_t>(std::min(filling, variant.Steps() / kLeastSteps), 1);
}

GemmSupport HopperFamily::SupportOf(Rows rows) {
  if (rows == Rows::kPackedWeights) return support::Mx();
  constexpr int kFusions =
      GemmSupport::kResidual | GemmSupport::kGated | GemmSupport::kSeveralResults;
  return rows == Rows::kMixedInput ? support::MixedInput(kFusions)
                                   : support::TensorCores(kFusions | GemmSupport::kQuantize);
}

std::vector<Config> HopperFamily::Enumerate(const Target& target, const GemmSpec& /*spec*/) const {
  if (target.device.arch() != "sm_90") return {};
  const FamilyContext context = FamilyContext::Of(target, rows_);
  // A long K of int8 is not quantized after all, and the support may have counted on that.
  const GemmSpec& spec = context.spec;
  if (context.dequantizes_ahead() && (spec.parts() > 1 || spec.norm || spec.top_k != 0)) return {};
  Listing listing(context);
  List(context, listing);
  return std::move(listing).Configs();
}

}  // namespace gemmtune::hopper
