// The host's side of device/mixed_input.cuh.
#pragma once

#include "kernels_src/framework/family_helpers.h"

namespace gemmtune {

// Whether a kernel whose warps have `tokens` applies the block scales to partial sums. That costs
// instructions and registers for each token, while scaling the weights costs the same for any
// number. But only these can scale the weights with no risk to their range or to the scales'
// precision.
inline bool ScalesSums(const GemmSpec& spec, int tokens) {
  constexpr int kMostTokensOfCheaperSums = 32;
  const ScaleFormat& scale = spec.b.scale;
  if (!spec.b.has_block_scales() || scale.type == v1::DATA_TYPE_E4M3) return false;
  if (spec.a != formats::kBf16) return true;
  if (scale.type == v1::DATA_TYPE_BF16)
    return scale.k == kPackingStep && tokens <= kMostTokensOfCheaperSums;
  return scale.type != v1::DATA_TYPE_E8M0;
}

// One row of weights has this many bytes of scales and zero points in each step.
inline int StepScaleBytes(const Format& format) {
  if (!format.has_block_scales()) return 0;
  return kPackingStep / format.scale.k *
         (BytesOf(format.scale.type) + (format.zero_points ? 1 : 0));
}

// A warp with no other to wait behind takes this long for an instruction.
constexpr double kCyclesOfLoneInstruction = 3;

// A lane issues about this many instructions to dequantize one step of 16 rows.
inline double DequantizingInstructions(const GemmSpec& spec, int tokens) {
  const Format& format = spec.b;
  const double of_pair = format.element == v1::DATA_TYPE_INT4   ? 2.25
                         : format.element == v1::DATA_TYPE_E4M3 ? 4.25
                                                                : 3.5;
  if (!format.has_block_scales()) return 32 * of_pair;
  const double groups = 1.0 * kPackingStep / format.scale.k;
  return 32 * of_pair + 6 * groups + (ScalesSums(spec, tokens) ? groups * tokens / 2 : 32);
}

inline Source WithMixedInput(Source source, const GemmSpec& spec, int tokens) {
  source.definitions["SCALES_SUMS"] = std::to_string(ScalesSums(spec, tokens));
  return WithFormat(std::move(source), spec.b);
}

}  // namespace gemmtune
