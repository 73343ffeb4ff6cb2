#include "kernels_src/steps/lowering.h"

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/steps/dequantize.h"
#include "kernels_src/steps/reduce.h"

namespace gemmtune {

double Lowering::Estimate() const {
  return (ahead == Ahead::kDequantize ? DequantizeEstimate(target) : 0) +
         (ahead == Ahead::kRealign ? RealignmentEstimate(target) : 0) +
         (partials > 1 ? ReduceEstimate(target, partials) : 0);
}

std::vector<Source> Lowering::Sources(std::vector<Source> own) const {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  if (ahead == Ahead::kDequantize) own.push_back(DequantizeSource(target));
  if (ahead == Ahead::kRealign) own.push_back(RealignmentSource());
  if (partials > 1) own.push_back(ReduceSource(spec));
  Source& completing = partials > 1 ? own.back() : own.front();
  completing = WithActivation(std::move(completing), spec);
  return own;
}

v1::Plan Lowering::Plan(AddGemm add_gemm) const {
  v1::Plan plan;
  int binary = own_binaries;
  Inputs inputs;
  if (ahead == Ahead::kDequantize) inputs = AddDequantize(plan, target, binary++);
  if (ahead == Ahead::kRealign) inputs = AddRealignment(plan, target, binary++);
  const View out = partials > 1 ? ReservePartials(plan, *GemmSpec::Of(target.problem), partials)
                                : View::Of(v1::SLOT_OUT);
  add_gemm(plan, inputs, out);
  if (partials > 1) AddReduce(plan, target, out, partials, binary);
  return plan;
}

GemmParams GemmParamsOf(const GemmSpec& spec, const Inputs& inputs, const View& out,
                        bool partials) {
  return {.a = inputs.a,
          .b = inputs.b,
          .out = out,
          .a_scale = v1::SLOT_A_SCALE,
          .b_scale = v1::SLOT_B_SCALE,
          .bias = spec.bias && !partials ? PointerTo(v1::SLOT_BIAS) : v1::Pointer(),
          .row_counts = v1::SLOT_ROW_COUNTS,
          .m = FromRows(),
          .n = spec.n,
          .k = spec.k,
          .groups = spec.batches,
          .zero_unused_rows = spec.zero_unused_rows};
}

v1::Integer ForEachTileAlongM(const GemmSpec& spec, int64_t block_m, int64_t across, int64_t cap) {
  if (spec.grouping != Grouping::kContiguous)
    return FromRows(block_m, across * spec.batches, 0, cap);
  // Each group but one may add a tile that is not full.
  return FromRows(block_m, across, (spec.batches - 1) * across, cap);
}

}  // namespace gemmtune
