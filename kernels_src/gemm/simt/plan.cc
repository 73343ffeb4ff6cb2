// The binaries and launches of a variant.
#include <functional>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/gemm/simt/variant.h"

namespace gemmtune::f32 {
namespace {

void AddGemm(const Variant& variant, v1::Plan& plan, const Inputs& inputs, const View& out) {
  const GemmSpec& spec = variant.spec;
  const bool split = variant.split_k > 1;
  const bool out_aligned = split || variant.target.problem.align().out() >= kVectorBytes;

  v1::Launch& launch =
      portable::AddGpuLaunch(plan, variant.target.device, "f32_product", variant.Threads());
  *launch.add_grid() = FromRows(variant.block_m, variant.BlocksAcross());
  launch.set_shared_bytes(variant.SharedBytes());
  portable::SetCarveout(launch, v1::CARVEOUT_SHARED);
  AddParams(launch, Params{.a = inputs.a,
                           .b = inputs.b,
                           .out = out,
                           .bias = spec.bias && !split ? PointerTo(v1::SLOT_BIAS) : v1::Pointer(),
                           .m = FromRows(),
                           .n = spec.n,
                           .k = spec.k,
                           .parts = variant.split_k,
                           .split_depth = variant.SplitDepth(),
                           .out_aligned = out_aligned});
}

}  // namespace

std::vector<Source> SourcesOf(const Variant& variant) {
  const Side a = variant.A();
  const Side b = variant.B();
  return variant.Lowered().Sources(
      {EmbeddedKernel("kernels_src/gemm/simt/gemm.cu", {{"BLOCK_M", variant.block_m},
                                                        {"BLOCK_N", variant.block_n},
                                                        {"BLOCK_K", variant.block_k},
                                                        {"THREAD_M", variant.thread_m},
                                                        {"THREAD_N", variant.thread_n},
                                                        {"SLICES", variant.slices},
                                                        {"STAGES", variant.stages},
                                                        {"RESIDENT_BLOCKS", variant.resident},
                                                        {"A_K_MAJOR", a.source_k_major},
                                                        {"A_STAGED_K_MAJOR", a.k_major},
                                                        {"A_ALIGNED", a.aligned},
                                                        {"B_K_MAJOR", b.source_k_major},
                                                        {"B_STAGED_K_MAJOR", b.k_major},
                                                        {"B_ALIGNED", b.aligned}})});
}

v1::Plan PlanOf(const Variant& variant) {
  return variant.Lowered().Plan(std::bind_front(AddGemm, variant));
}

}  // namespace gemmtune::f32
