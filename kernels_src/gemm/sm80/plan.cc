// The steps of an Ampere plan.
#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels_src/framework/gpu.h"
#include "kernels_src/gemm/sm80/variant.h"

namespace gemmtune::ampere {
namespace {

// Each SM prefetches about what memory delivers to it in the gap between two kernels.
constexpr int64_t kPrefetchBytes = 32 * kKiB;

// The grid has a CTA for each K split of each tile that the call may have, or as many as the device
// holds at once.
v1::Integer BlocksOf(const Variant& variant) {
  const int64_t cap =
      variant.persistent != 0 ? variant.Multiprocessors() * variant.ResidentBlocks() : 0;
  return ForEachTileAlongM(variant.spec, variant.block_m, variant.TilesAlongN() * variant.split_k,
                           cap);
}

// It is of use only to CTAs that PDL starts before the previous kernel has finished.
int64_t PrefetchSteps(const Variant& variant) {
  const double blocks = variant.TypicalBlocks() / variant.Multiprocessors();
  if (!portable::HasDependentLaunch(variant.target.device) || variant.realign != 0 ||
      variant.quantized.has_value() || blocks > variant.ResidentBlocks()) {
    return 0;
  }
  const double steps = kPrefetchBytes / (blocks * variant.block_n * variant.StepBytes());
  return std::min<int64_t>(std::lround(steps), variant.StepsOfSplit());
}

void AddGemm(const Variant& variant, v1::Plan& plan, const Inputs& inputs, const View& out) {
  v1::Launch& launch =
      portable::AddGpuLaunch(plan, variant.target.device, "ampere_mma", variant.Threads());
  *launch.add_grid() = BlocksOf(variant);
  launch.set_shared_bytes(variant.SharedBytes());
  portable::SetCarveout(launch, v1::CARVEOUT_SHARED);
  AddParams(launch, Params{GemmParamsOf(variant.spec, inputs, out, variant.split_k > 1),
                           {.stages = variant.stages,
                            .split_k = variant.split_k,
                            .split_depth = variant.StepsOfSplit() * variant.block_k,
                            .prefetch = PrefetchSteps(variant)}});
}

}  // namespace

std::vector<Source> SourcesOf(const Variant& variant) {
  return variant.Lowered().Sources({variant.KernelSource()});
}

v1::Plan PlanOf(const Variant& variant) {
  return variant.Lowered().Plan(std::bind_front(AddGemm, variant));
}

}  // namespace gemmtune::ampere
