#include "kernels_src/steps/lowering.h"

#include <algorithm>
#include <iterator>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/steps/dequantize.h"
#include "kernels_src/steps/prepacked.h"
#include "kernels_src/steps/reduce.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

std::optional<PrepackedSteps> PrepackedStepsOf(const Lowering& lowering) {
  using Conversion = PrepackedSteps::Conversion;
  if (lowering.target.problem.weights() == v1::WEIGHT_FORMAT_UNSPECIFIED) return std::nullopt;
  return PrepackedSteps{lowering.target, lowering.ahead == Lowering::Ahead::kDequantize
                                             ? Conversion::kDequantizeWeights
                                         : lowering.ahead == Lowering::Ahead::kQuantize
                                             ? Conversion::kQuantizeTokens
                                             : Conversion::kNone};
}

}  // namespace

double Lowering::Estimate() const {
  const double behind = partials > 1 ? ReduceEstimate(target, partials) : 0;
  if (const auto prepacked = PrepackedStepsOf(*this)) return prepacked->Estimate() + behind;
  return (ahead == Ahead::kDequantize ? DequantizeEstimate(target) : 0) +
         (ahead == Ahead::kRealign ? RealignmentEstimate(target) : 0) + behind;
}

std::vector<Source> Lowering::Sources(std::vector<Source> own) const {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  if (const auto prepacked = PrepackedStepsOf(*this)) {
    std::ranges::move(prepacked->Sources(), std::back_inserter(own));
  } else if (ahead != Ahead::kNothing) {
    own.push_back(ahead == Ahead::kDequantize ? DequantizeSource(target) : RealignmentSource());
  }
  if (partials > 1) own.push_back(ReduceSource(spec));
  Source& completing = partials > 1 ? own.back() : own.front();
  completing = WithActivation(std::move(completing), spec);
  return own;
}

v1::Plan Lowering::Plan(AddGemm add_gemm) const {
  v1::Plan plan;
  int binary = own_binaries;
  Inputs inputs;
  if (const auto prepacked = PrepackedStepsOf(*this)) {
    inputs = prepacked->AddTo(plan, binary);
  } else if (ahead != Ahead::kNothing) {
    inputs = ahead == Ahead::kDequantize ? AddDequantize(plan, target, binary++)
                                         : AddRealignment(plan, target, binary++);
  }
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
          .a_scale = inputs.a_scale,
          .b_scale = inputs.b_scale,
          .bias = spec.bias && !partials ? PointerTo(v1::SLOT_BIAS) : v1::Pointer(),
          .row_counts = v1::SLOT_ROW_COUNTS,
          .m = FromRows(),
          .n = spec.n,
          .k = spec.k,
          .groups = spec.batches,
          .zero_unused_rows = spec.zero_unused_rows};
}

double MostTilesAlongM(const GemmSpec& spec, int64_t block_m) {
  const auto tiles = static_cast<double>(CeilDiv(RowRange::Of(spec.m).most, block_m));
  const auto batches = static_cast<double>(spec.batches);
  return spec.grouping == Grouping::kContiguous ? tiles + batches - 1 : tiles * batches;
}

v1::Integer ForEachTileAlongM(const GemmSpec& spec, int64_t block_m, int64_t across, int64_t cap) {
  if (spec.grouping != Grouping::kContiguous)
    return FromRows(block_m, across * spec.batches, 0, cap);
  // Every tile has a row, and each group but one may add a tile that is not full. The first bound
  // is the lower one for a few tokens among many experts.
  const int64_t most = RowRange::Of(spec.m).most;
  if (most < CeilDiv(most, block_m) + spec.batches) return FromRows(1, across, 0, cap);
  return FromRows(block_m, across, (spec.batches - 1) * across, cap);
}

}  // namespace gemmtune
