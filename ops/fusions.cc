#include "ops/fusions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/names.h"

namespace gemmtune {
namespace {

Status CheckWidths(const v1::Problem& problem) {
  const auto& widths = problem.widths();
  const auto fits = [&](int64_t width) { return width >= 1 && width <= problem.shape(1); };
  if (widths.size() >= 2 && widths.size() <= kMostParts && std::ranges::all_of(widths, fits) &&
      std::reduce(widths.begin(), widths.end()) == problem.shape(1)) {
    return OkStatus();
  }
  return BadInput("widths is [{}], but linears needs two or three that add up to N, which is {}",
                  fmt::join(widths, ", "), problem.shape(1));
}

}  // namespace

Status CompleteFusions(v1::Problem& problem) {
  if (problem.op() == v1::OPERATION_LINEARS) return CheckWidths(problem);
  if (problem.op() == v1::OPERATION_GATED) {
    if (problem.activation() == v1::ACTIVATION_UNSPECIFIED)
      problem.set_activation(v1::ACTIVATION_SILU);
    return OkStatus();
  }
  if (problem.activation() == v1::ACTIVATION_SWIGLU_CLAMPED) {
    return BadInput("the activation {} is only for a gate", NameOf(problem.activation()));
  }
  if (!GemmSpec::Of(problem)->fused()) return OkStatus();
  if (BitsOf(problem.dtype()) != 16 || problem.out_dtype() != problem.dtype() ||
      problem.layout() != v1::LAYOUT_NT || problem.batch() > 1) {
    return BadInput(
        "a norm, an activation and a residual need a linear layer: bf16 or f16 in and out, the "
        "layout nt, and no batch");
  }
  return OkStatus();
}

double UnitProductError(GemmSpec spec) {
  spec = spec.Part(0);
  spec.activation = 0;
  return spec.Accuracy().absolute / std::sqrt(static_cast<double>(spec.k));
}

// The factors are the sizes that a few values in a hundred million reach.
Tolerance FusedAccuracy(const GemmSpec& spec) {
  constexpr double kSteepestActivation = 1.13;
  constexpr double kActivationError = 1e-5;
  const double roundoff = Roundoff(spec.out_type);
  // Rounded tokens have independent errors, but a quantized token's scale has one for all its
  // elements.
  const double norm = !spec.norm ? 0 : (spec.may_quantize ? 10 : 5) * roundoff;
  double absolute = UnitProductError(spec) + norm;
  if (spec.activation != 0) absolute = kSteepestActivation * absolute + kActivationError;
  if (spec.gated) return {.relative = 4 * roundoff, .absolute = 6 * absolute + 8 * roundoff};
  return {.relative = 1.25 * roundoff, .absolute = absolute + (spec.residual ? 8 * roundoff : 0)};
}

}  // namespace gemmtune
