#include <span>
#include <vector>

#include "kernels_src/framework/family_helpers.h"
#include "ops/gemm_spec.h"
#include "server/measure/gemm_inputs.h"
#include "server/measure/prepacked_inputs.h"
#include "server/measure/reference.h"
#include "server/measure/row_counts.h"

namespace gemmtune {
namespace {

using reference::RowSpan;

// The tolerance for normal inputs grows with K, and from here on it would hide a missing term. Sums
// of signs are exact in fp32, in any order, so they need none.
constexpr int64_t kLongSum = 1 << 15;

// Returns the inputs of a variant. Those of a grouped GEMM differ only in their row counts.
GemmInputs InputsOf(const GemmSpec& spec, int variant) {
  if (variant != 1) return GemmInputs::kRandom;
  if (spec.b.scale.type == v1::DATA_TYPE_E8M0 && spec.a != formats::kF16)
    return GemmInputs::kExtreme;
  return !spec.b.has_scales() && spec.k >= kLongSum ? GemmInputs::kSigns : GemmInputs::kRandom;
}

// Each kind of a grouped GEMM's row counts takes the next kind of inputs, but for the one that has
// no rows.
PrepackedInputs PrepackedInputsOf(const GemmSpec& spec, int variant) {
  const std::vector<PrepackedInputs> kinds = PrepackedInputs::KindsFor(spec);
  const int next = spec.grouped() && variant > kNoRowsKind ? variant - 1 : variant;
  return kinds[next % kinds.size()];
}

class SpecReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& problem) const override {
    const GemmSpec spec = *GemmSpec::Of(problem);
    if (spec.grouped()) return KindsOfRowCounts();
    if (spec.b.prepacked) {
      std::vector<std::string> names;
      for (const PrepackedInputs& kind : PrepackedInputs::KindsFor(spec))
        names.push_back(kind.name);
      return names;
    }
    const GemmInputs second = InputsOf(spec, 1);
    if (second == GemmInputs::kRandom) return {"random inputs"};
    return {"random inputs",
            second == GemmInputs::kSigns ? "terms that add up exactly" : "extreme and NaN scales"};
  }

  Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
               const Placement& placement, std::byte* base, std::byte* want) const override {
    const GemmSpec spec = *GemmSpec::Of(problem);
    if (spec.a != spec.b && spec.a.has_scales()) {
      return absl::UnimplementedError("the checking kernels cannot read two quantized formats");
    }
    const auto tensor = [&](v1::Slot slot) { return placement.TensorAt(slot, base); };
    reference::MultiplyParameters multiply{.a = tensor(v1::SLOT_A),
                                           .b = tensor(v1::SLOT_B),
                                           .a_scale = tensor(v1::SLOT_A_SCALE),
                                           .b_scale = tensor(v1::SLOT_B_SCALE),
                                           .bias = tensor(v1::SLOT_BIAS),
                                           .want = reinterpret_cast<float*>(want),
                                           .m = spec.m,
                                           .n = spec.n,
                                           .k = spec.k,
                                           .a_k_major = spec.a_k_major,
                                           .b_k_major = spec.b_k_major,
                                           .sections = SectionsOf<reference::Index>(spec)};
    DeviceContext& context = measure.context();
    DeviceMemory device_spans;
    if (spec.grouped()) {
      const std::vector<int64_t> counts = RowCounts(spec, variant);
      const std::vector<RowSpan> spans = CutIntoTiles(SpansOf(spec, counts));
      const int64_t bytes = std::span(spans).size_bytes();
      GT_ASSIGN_OR_RETURN(device_spans, measure.Allocate(bytes, "the row counts"));
      GT_RETURN_IF_ERROR(context.Upload(device_spans.get(), spans.data(), bytes));
      GT_RETURN_IF_ERROR(context.Upload(tensor(v1::SLOT_ROW_COUNTS).data, counts.data(),
                                        std::span(counts).size_bytes()));
      multiply.spans = reinterpret_cast<const RowSpan*>(device_spans.get());
      multiply.span_count = std::ssize(spans);
      GT_RETURN_IF_ERROR(measure.Memset(
          want, spec.zero_unused_rows ? reference::kMustBeZero : reference::kMustStayPoisoned,
          placement.ReferenceBytes()));
    }
    GT_RETURN_IF_ERROR(
        spec.b.prepacked ? PrepackedInputsOf(spec, variant).Fill(measure, spec, placement, base)
                         : FillGemmInputs(measure, spec, InputsOf(spec, variant), placement, base));
    GT_RETURN_IF_ERROR(measure.kernels().Run(multiply));
    return context.Synchronize();
  }

  Tolerance Accuracy(const v1::Problem& problem, int variant) const override {
    const GemmSpec spec = *GemmSpec::Of(problem);
    if (spec.b.prepacked) return PrepackedInputsOf(spec, variant).Accuracy(spec);
    if (InputsOf(spec, variant) != GemmInputs::kSigns) return spec.Accuracy();
    return {.relative = Roundoff(spec.out_type), .absolute = 0.25};
  }
};

}  // namespace

const Reference& GemmReference() { return Instance<SpecReference>(); }

}  // namespace gemmtune
