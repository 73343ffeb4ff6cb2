// The launches of gemm.cu.
#include <functional>

#include "kernels_src/gemm/amd/params.cuh"
#include "kernels_src/gemm/amd/variant.h"

namespace gemmtune::amd {
namespace {

// A chiplet takes one run of a dense GEMM's units. The last units of a grouped GEMM may not exist,
// and short runs share those that do evenly.
constexpr int64_t kDenseRun = 1 << 24;
constexpr int64_t kGroupedRun = 4;

// `each` for every tile that the call may have.
v1::Integer ForEachTile(const Variant& variant, int64_t each, int64_t cap = 0) {
  return ForEachTileAlongM(variant.spec, variant.block_m, variant.TilesAlongN() * each, cap);
}

// A block for each unit, or as many as the device holds at once. Those are a multiple of the
// chiplets, so that a block's units are all of one chiplet, and rise.
v1::Integer BlocksOf(const Variant& variant) {
  const int64_t resident = int64_t{variant.device.multiprocessors()} * variant.ResidentBlocks();
  return ForEachTile(variant, variant.split_k,
                     variant.persistent != 0 ? RoundUp(resident, variant.chiplets) : 0);
}

void AddGemm(const Variant& variant, v1::Plan& plan, const Inputs& inputs, const View& out) {
  const v1::Pointer parts = variant.split_k > 1 ? Reserve(plan, 0) : v1::Pointer();
  const auto add_kernel = [&](const std::string& entry, const v1::Integer& blocks) {
    v1::Launch& launch = AddLaunch(plan, entry);
    *launch.add_grid() = blocks;
    launch.add_block(variant.Threads());
    AddParams(launch, Params{GemmParamsOf(variant.spec, inputs, out),
                             {.parts = parts,
                              .split_k = variant.split_k,
                              .band = CeilDiv(variant.band, variant.block_m),
                              .units = ForEachTile(variant, variant.split_k),
                              .blocks = blocks,
                              .chiplets = variant.chiplets,
                              .run = variant.grouped() ? kGroupedRun : kDenseRun}});
  };
  add_kernel("amd_product", BlocksOf(variant));
  if (variant.split_k == 1) return;
  add_kernel("amd_reduce_partials", ForEachTile(variant, variant.FragmentsM()));
  v1::Integer& bytes = *plan.mutable_workspace_bytes() =
      ForEachTile(variant, variant.PartialsBytes());
  bytes.set_addend(bytes.addend() + parts.workspace_offset());
}

}  // namespace

v1::Plan PlanOf(const Variant& variant) {
  return variant.Lowered().Plan(std::bind_front(AddGemm, variant));
}

}  // namespace gemmtune::amd
