#include "server/measure/gemm_inputs.h"

#include <algorithm>
#include <cmath>

namespace gemmtune {
namespace {

using reference::Distribution;
using reference::FillParameters;
using reference::Tensor;

// Far outside the range of f16, and yet no sum of a block's products overflows under one scale.
constexpr int kExtremeExponent = 100;

constexpr int kScaleBias = 127;
constexpr int kScalesInUse = 3;
constexpr uint8_t kNanScale = 0xFF;

// The type's elements must fill whole bytes.
Tensor Columns(Tensor tensor, int64_t first, int64_t end) {
  tensor.data += first * BytesOf(static_cast<v1::DataType>(tensor.type));
  tensor.cols = end - first;
  return tensor;
}

Status FillCodes(const MeasureContext& measure, const Tensor& bytes, uint64_t seed, int least,
                 int count) {
  return measure.kernels().Run(FillParameters{.target = bytes,
                                              .distribution = Distribution::kCodes,
                                              .seed = seed,
                                              .centre = static_cast<float>(least),
                                              .width = static_cast<float>(count)});
}

// Fills one GEMM's inputs.
struct GemmFiller {
  const MeasureContext& measure;
  const GemmSpec& spec;
  const Placement& placement;
  std::byte* base;

  Tensor At(v1::Slot slot) const { return placement.TensorAt(slot, base); }

  // `centre` and `width` are as in FillParameters. An operand that the GEMM lacks is passed over.
  Status Numbers(v1::Slot slot, Distribution distribution, float centre, float width) const {
    if (placement.Find(slot) == nullptr) return OkStatus();
    return measure.kernels().Run(
        FillParameters{At(slot), distribution, static_cast<reference::Bits>(slot), centre, width});
  }

  Status Elements(v1::Slot slot, const Format& format, Distribution distribution) const {
    if (TraitsOf(format.element).log2_rms == 0) return Numbers(slot, distribution, 0, 1);
    Tensor bytes = At(slot);
    bytes.cols = placement.Find(slot)->operand.RowBytes();
    bytes.type = v1::DATA_TYPE_E8M0;
    return FillCodes(measure, bytes, slot, 0, 256);
  }

  // Sets the E8M0 scales of the blocks from `first` up to `end`: A's blocks are 2^exponent times
  // the usual size, and B's are as much smaller.
  Status Blocks(int64_t first, int64_t end, int exponent) const {
    const int least = kScaleBias - TraitsOf(spec.b.element).log2_rms - kScalesInUse / 2;
    const auto seed = [&](v1::Slot slot) { return static_cast<uint64_t>(first << 8 | slot); };
    GT_RETURN_IF_ERROR(FillCodes(measure, Columns(At(v1::SLOT_B_SCALE), first, end),
                                 seed(v1::SLOT_B_SCALE), least - exponent, kScalesInUse));
    if (spec.a.has_scales()) {
      return FillCodes(measure, Columns(At(v1::SLOT_A_SCALE), first, end), seed(v1::SLOT_A_SCALE),
                       least + exponent, kScalesInUse);
    }
    const auto column = [&](int64_t block) { return std::min(block * spec.b.scale.k, spec.k); };
    return measure.kernels().Run(
        FillParameters{.target = Columns(At(v1::SLOT_A), column(first), column(end)),
                       .seed = seed(v1::SLOT_A),
                       .width = std::ldexp(1.0F, exponent)});
  }

  // A NaN goes at the end of one row and the start of another, where a kernel that reads beyond a
  // row would find it. At least one row is left without.
  Status PlantNans(const Tensor& scales) const {
    if (scales.data == nullptr || scales.rows < 2) return OkStatus();
    GT_RETURN_IF_ERROR(
        measure.Memset(scales.data + (scales.rows - 1) * scales.pitch, kNanScale, 1));
    if (scales.rows < 4) return OkStatus();
    return measure.Memset(scales.data + scales.cols - 1, kNanScale, 1);
  }

  Status Scales(GemmInputs kind) const {
    if (spec.b.scale.type != v1::DATA_TYPE_E8M0) {
      const float usual = std::ldexp(1.0F, -TraitsOf(spec.b.element).log2_rms);
      GT_RETURN_IF_ERROR(Numbers(v1::SLOT_A_SCALE, Distribution::kUniform, usual, usual / 2));
      return Numbers(v1::SLOT_B_SCALE, Distribution::kUniform, usual, usual / 2);
    }
    const int64_t blocks = At(v1::SLOT_B_SCALE).cols;
    if (kind != GemmInputs::kExtreme) return Blocks(0, blocks, 0);
    GT_RETURN_IF_ERROR(Blocks(0, CeilDiv(blocks, 2), kExtremeExponent));
    GT_RETURN_IF_ERROR(Blocks(CeilDiv(blocks, 2), blocks, -kExtremeExponent));
    GT_RETURN_IF_ERROR(PlantNans(At(v1::SLOT_A_SCALE)));
    return PlantNans(At(v1::SLOT_B_SCALE));
  }
};

}  // namespace

Status FillGemmInputs(const MeasureContext& measure, const GemmSpec& spec, GemmInputs kind,
                      const Placement& placement, std::byte* base) {
  const GemmFiller fill{measure, spec, placement, base};
  const Distribution numbers =
      kind == GemmInputs::kSigns ? Distribution::kSigns : Distribution::kNormal;
  GT_RETURN_IF_ERROR(fill.Elements(v1::SLOT_A, spec.a, numbers));
  GT_RETURN_IF_ERROR(fill.Elements(v1::SLOT_B, spec.b, numbers));
  // A bias much smaller than the sums could go missing unseen.
  GT_RETURN_IF_ERROR(
      fill.Numbers(v1::SLOT_BIAS, numbers, 0, std::floor(std::sqrt(static_cast<float>(spec.k)))));
  return fill.Scales(kind);
}

}  // namespace gemmtune
