// The reference of a GEMM with a norm, an activation, a gate, a residual or several results.
#include <bit>

#include "server/measure/layer_case.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

class FusedGemmReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& problem) const override {
    std::vector<std::string> names = {"random inputs", "tokens near the largest f16"};
    if (problem.norm()) names.emplace_back("a large epsilon, and a token of zeros");
    return names;
  }

  void CompleteCall(const v1::Problem& /*problem*/, int variant, Call& call) const override {
    call.scalars[LayerScalars::kEps] = std::bit_cast<uint32_t>(EpsOf(variant));
  }

  Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
               const Placement& placement, std::byte* base, std::byte* want) const override {
    const GemmSpec spec = *GemmSpec::Of(problem);
    LayerCase layer(measure, placement, base);
    GT_RETURN_IF_ERROR(FillInputs(measure, spec, variant, layer));

    reference::Tensor tokens = layer.At(v1::SLOT_A);
    if (spec.norm) {
      GT_ASSIGN_OR_RETURN(const reference::Tensor normalized, layer.NewFloats(spec.m, spec.k));
      GT_RETURN_IF_ERROR(layer.Run({.step = Step::kNormalize,
                                    .out = normalized,
                                    .in = tokens,
                                    .other = layer.At(v1::SLOT_NORM),
                                    .eps = EpsOf(variant)}));
      tokens = normalized;
    }
    const reference::Tensor result = LayerCase::Floats(want, spec.m, spec.Part(0).n);
    reference::Tensor last = result;
    for (int part = 0; part < spec.parts(); ++part) {
      if (part > 0 && spec.gated) {
        GT_ASSIGN_OR_RETURN(last, layer.NewFloats(spec.m, spec.n));
      } else if (part > 0) {
        last = LayerCase::Floats(last.data + last.rows * last.pitch, spec.m, spec.Part(part).n);
      }
      GT_RETURN_IF_ERROR(layer.Multiply(spec.Part(part), part, tokens, last));
    }
    GT_RETURN_IF_ERROR(layer.Run({.step = spec.gated ? Step::kGate : Step::kActivate,
                                  .out = result,
                                  .in = result,
                                  .other = spec.gated ? last : layer.At(v1::SLOT_RESIDUAL)}));
    return measure.context().Synchronize();
  }

 private:
  enum Variant { kUsual, kNearLargestF16, kLargeEps };
  using Step = reference::LayerParameters::Step;

  static float EpsOf(int variant) { return variant == kLargeEps ? 1 : 1e-5F; }

  static Status FillInputs(MeasureContext& measure, const GemmSpec& spec, int variant,
                           LayerCase& layer) {
    using reference::Distribution;
    const int large = LayerCase::LargestTokenExponent(spec.norm ? 1 : spec.k);
    const PrepackedInputs kind{.token_exponent = variant == kNearLargestF16 ? large : 0,
                               .zero_rows = variant == kLargeEps};
    GT_RETURN_IF_ERROR(kind.FillTokens(measure, spec.Part(0), layer.At(v1::SLOT_A)));
    for (int part = 0; part < spec.parts(); ++part) {
      GT_RETURN_IF_ERROR(
          layer.FillPart(spec.Part(part), part, spec.norm ? 0 : kind.token_exponent));
    }
    GT_RETURN_IF_ERROR(layer.Fill(layer.At(v1::SLOT_RESIDUAL), Distribution::kNormal, 0, 1));
    // Signs leave tokens that quantize exactly as they are.
    return spec.may_quantize ? layer.Fill(layer.At(v1::SLOT_NORM), Distribution::kSigns, 0, 1)
                             : layer.Fill(layer.At(v1::SLOT_NORM), Distribution::kUniform, 1, 0.5);
  }
};

}  // namespace

const Reference& FusedReference() { return Instance<FusedGemmReference>(); }

}  // namespace gemmtune
