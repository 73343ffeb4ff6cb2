#include "kernels_src/steps/dequantize.h"

#include "base/numbers.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

int64_t DequantizedRowBytes(const GemmSpec& mx) { return mx.k * BytesOf(v1::DATA_TYPE_BF16); }

View ReserveDequantized(v1::Plan& plan, const GemmSpec& mx, int64_t rows) {
  return {Reserve(plan, rows * DequantizedRowBytes(mx)), Constant(DequantizedRowBytes(mx)),
          Constant(0)};
}

}  // namespace

GemmSpec DequantizedSpec(const GemmSpec& mx) {
  return {.m = mx.m,
          .n = mx.n,
          .k = mx.k,
          .a = formats::kBf16,
          .b = formats::kBf16,
          .out_type = mx.out_type};
}

Source DequantizeSource(const GemmSpec& mx) {
  return EmbeddedKernel("kernels_src/steps/dequantize.cu", {{"PACKED_TYPE", mx.b.element}});
}

Inputs AddDequantize(v1::Plan& plan, const Target& target, int binary) {
  const GemmSpec mx = *GemmSpec::Of(target.problem);
  Inputs inputs{.b = ReserveDequantized(plan, mx, mx.n)};
  if (mx.a.has_block_scales()) inputs.a = ReserveDequantized(plan, mx, RowRange::Of(mx.m).most);

  const int64_t groups = mx.k / kDequantizeGroup;
  const int64_t weight_blocks = CeilDiv(mx.n * groups, kDequantizeThreads);
  v1::Launch& launch =
      portable::AddGpuLaunch(plan, target.device, "dequantize_mx", kDequantizeThreads, binary);
  *launch.add_grid() = !mx.a.has_block_scales()
                           ? Constant(weight_blocks)
                           : PiecesOfRows(groups, kDequantizeThreads, weight_blocks);
  AddParams(launch,
            steps::DequantizeParams{
                .weights = QuantizedOperand(target.problem, v1::SLOT_B, inputs.b.data),
                .tokens = QuantizedOperand(target.problem, v1::SLOT_A,
                                           mx.a.has_block_scales() ? inputs.a.data : v1::Pointer()),
                .groups = groups,
                .weight_blocks = weight_blocks});
  return inputs;
}

double DequantizeEstimate(const Target& target) {
  const GemmSpec mx = *GemmSpec::Of(target.problem);
  const double rows = mx.n + (!mx.a.has_block_scales() ? 0 : mx.m);
  const double bytes = rows * (DequantizedRowBytes(mx) + mx.k * BitsOf(mx.b.element) / 8.0);
  return portable::LaunchMicros(target.device) +
         bytes / (portable::kBytesPerMicroAndMultiprocessor * target.device.multiprocessors());
}

steps::Quantized QuantizedOperand(const v1::Problem& problem, v1::Slot slot,
                                  const v1::Pointer& expanded) {
  const bool weights = slot == v1::SLOT_B;
  const View scales = weights                 ? View::Of(v1::SLOT_B_SCALE)
                      : problem.weight_only() ? View()
                                              : View::Of(v1::SLOT_A_SCALE);
  return {.data = slot,
          .pitch = PitchOf(slot),
          .scales = scales.data,
          .scale_pitch = scales.pitch,
          .alignment = weights ? problem.align().b() : problem.align().a(),
          .rows = weights ? Constant(GemmSpec::Of(problem)->n) : FromRows(),
          .expanded = expanded};
}

}  // namespace gemmtune
