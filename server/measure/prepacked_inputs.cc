#include "server/measure/prepacked_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels_src/device/numbers.cuh"

namespace gemmtune {
namespace {

using reference::Distribution;
using reference::Tensor;

// Fills one GEMM's inputs. Each array has a seed of its own.
class PrepackedFiller {
 public:
  PrepackedFiller(MeasureContext& measure, const GemmSpec& spec, const PrepackedInputs& kind,
                  Tensor packed = {}, int seed = 0)
      : measure_(measure),
        spec_(spec),
        kind_(kind),
        layout_(spec.b.prepacked ? spec.Packing() : PackedLayout()),
        packed_(packed),
        seed_(static_cast<reference::Bits>(seed) << 8) {}

  Status Tokens(const Tensor& tokens) {
    const Distribution distribution =
        !spec_.may_quantize || kind_.tokens_need_rounding ? Distribution::kNormal
        : spec_.b.element == v1::DATA_TYPE_INT8           ? Distribution::kExactInInt8
                                                          : Distribution::kExactInE4m3;
    GT_RETURN_IF_ERROR(Fill(tokens, distribution, 0, std::ldexp(1.0F, kind_.token_exponent)));
    if (!kind_.zero_rows || tokens.rows < 2) return OkStatus();
    return measure_.Memset(tokens.data + tokens.rows / 2 * tokens.pitch, 0,
                           tokens.cols * BytesOf(spec_.a.element));
  }

  // A bias much smaller than the sums could go missing unseen.
  Status Bias(const Tensor& bias) {
    if (bias.data == nullptr) return OkStatus();
    const float size = std::sqrt(static_cast<float>(spec_.k));
    return Fill(bias, Distribution::kNormal, 0,
                std::ldexp(size, kind_.token_exponent + kind_.weight_exponent));
  }

  Status Weights() {
    if (!spec_.b.prepacked)
      return Fill(packed_, Distribution::kNormal, 0, std::ldexp(1.0F, kind_.weight_exponent));
    const bool fp8 = spec_.b.element == v1::DATA_TYPE_E4M3;
    const Tensor codes =
        Section(0, spec_.n, layout_.row_bytes, layout_.row_bytes, fp8 ? kE4m3Fn : kBytes);
    GT_RETURN_IF_ERROR(fp8 ? Fill(codes, Distribution::kNormal, 0, 1)
                           : Fill(codes, Distribution::kCodes, 0, 256));
    if (spec_.b.zero_points) {
      GT_RETURN_IF_ERROR(
          Fill(OfEachScale(layout_.zero_points, 1, kBytes), Distribution::kCodes, 0, 16));
    }
    if (spec_.act_order) GT_RETURN_IF_ERROR(Orders());
    return Scales();
  }

 private:
  static constexpr int kBytes = kE8m0;

  Status Fill(const Tensor& target, Distribution distribution, float centre, float width) {
    return measure_.kernels().Run(
        reference::FillParameters{.target = target,
                                  .distribution = distribution,
                                  .seed = ++seed_ << 40,
                                  .centre = centre,
                                  .width = width,
                                  .block = spec_.b.has_block_scales() ? spec_.b.scale.k : spec_.k});
  }

  Tensor Section(int64_t offset, int64_t rows, int64_t cols, int64_t pitch, int type) const {
    return {packed_.data + offset, pitch, packed_.batch_stride, packed_.batches, rows, cols, type};
  }

  // It has a row for each step, without the rows of weights that are padding.
  Tensor OfEachScale(int64_t offset, int bytes, int type) const {
    return Section(offset, layout_.scale_steps,
                   CeilDiv(spec_.n, spec_.b.scale.rows) * layout_.scales_of_step,
                   layout_.scale_rows * layout_.scales_of_step * bytes, type);
  }

  Status Scales() {
    const v1::DataType type = spec_.b.scale.type;
    Tensor scales = OfEachScale(layout_.scales, BytesOf(type),
                                type == v1::DATA_TYPE_E4M3 ? kE4m3Fn : int{type});
    int exponent = kind_.weight_exponent - TraitsOf(spec_.b.element).log2_rms;
    if (type == v1::DATA_TYPE_E8M0)
      return Fill(scales, Distribution::kCodes, static_cast<float>(126 + exponent), 3);
    if (spec_.b.global_scale) {
      // The block scales reach E4M3's subnormals, and its largest exponent.
      const int own = std::clamp(kind_.weight_exponent, -7, 8);
      const float global = std::ldexp(1.0F, exponent - own);
      GT_RETURN_IF_ERROR(Fill(Section(layout_.global_scale, 1, 1, 0, kF32), Distribution::kUniform,
                              global * 3 / 4, global / 4));
      exponent = own;
    }
    const float usual = std::ldexp(1.0F, exponent);
    GT_RETURN_IF_ERROR(Fill(scales, Distribution::kUniform, usual, usual / 2));
    if (!kind_.zero_rows || scales.cols == layout_.scales_of_step) return OkStatus();
    scales.cols = layout_.scales_of_step;
    return Fill(scales, Distribution::kUniform, 0, 0);
  }

  Status Orders() {
    std::vector<int32_t> order(spec_.k);
    std::iota(order.begin(), order.end(), 0);
    std::minstd_rand random(++seed_);
    for (int64_t matrix = 0; matrix < packed_.batches; ++matrix) {
      std::ranges::shuffle(order, random);
      GT_RETURN_IF_ERROR(
          measure_.context().Upload(packed_.data + matrix * packed_.batch_stride + layout_.order,
                                    order.data(), std::span(order).size_bytes()));
    }
    return OkStatus();
  }

  MeasureContext& measure_;
  const GemmSpec& spec_;
  const PrepackedInputs& kind_;
  PackedLayout layout_;
  Tensor packed_;
  reference::Bits seed_;
};

}  // namespace

// Every result is well within the range of f16, while the unscaled sums, or the weights, are not.
std::vector<PrepackedInputs> PrepackedInputs::KindsFor(const GemmSpec& spec) {
  constexpr int64_t kLongestSumOfLargeWeights = 1 << 16;
  std::vector<PrepackedInputs> kinds = {
      {.name = "random inputs"},
      {.name = "large tokens, tiny weights and rows of zeros",
       .token_exponent = 14,
       .weight_exponent = -18,
       .zero_rows = true},
      {.name = "tiny tokens and large weights",
       .token_exponent = -12,
       .weight_exponent = spec.k <= kLongestSumOfLargeWeights ? 16 : 8}};
  if (spec.may_quantize)
    kinds.push_back({.name = "tokens that need rounding", .tokens_need_rounding = true});
  return kinds;
}

Status PrepackedInputs::Fill(MeasureContext& measure, const GemmSpec& spec,
                             const Placement& placement, std::byte* base) const {
  PrepackedFiller fill(measure, spec, *this, placement.TensorAt(v1::SLOT_B, base));
  GT_RETURN_IF_ERROR(fill.Tokens(placement.TensorAt(v1::SLOT_A, base)));
  GT_RETURN_IF_ERROR(fill.Bias(placement.TensorAt(v1::SLOT_BIAS, base)));
  return fill.Weights();
}

Status PrepackedInputs::FillTokens(MeasureContext& measure, const GemmSpec& spec,
                                   const Tensor& tokens) const {
  return PrepackedFiller(measure, spec, *this).Tokens(tokens);
}

Status PrepackedInputs::FillWeights(MeasureContext& measure, const GemmSpec& spec,
                                    const Tensor& weights, int seed) const {
  return PrepackedFiller(measure, spec, *this, weights, seed).Weights();
}

Tolerance PrepackedInputs::Accuracy(const GemmSpec& spec) const {
  Tolerance tolerance = spec.Accuracy();
  if (tokens_need_rounding) {
    // These are seven standard deviations of one token's error, times the largest scale.
    const double error = 1.5 * (spec.b.element == v1::DATA_TYPE_INT8 ? 0.065 : 0.19);
    tolerance.absolute += error * std::sqrt(static_cast<double>(spec.k));
  }
  tolerance.absolute = std::ldexp(tolerance.absolute, token_exponent + weight_exponent);
  return tolerance;
}

}  // namespace gemmtune
