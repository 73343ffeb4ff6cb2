#include "server/measure/layer_case.h"

#include <algorithm>
#include <cmath>

#include "kernels_src/framework/family_helpers.h"
#include "server/measure/row_counts.h"

namespace gemmtune {
namespace {

// A sum of K products of unit variance is at most 2 to this power in its deviation.
int ExponentOfSum(int64_t k) { return static_cast<int>(std::ceil(std::log2(k) / 2)); }

}  // namespace

reference::Tensor LayerCase::Floats(void* data, int64_t rows, int64_t cols) {
  return {static_cast<char*>(data), cols * int64_t{sizeof(float)}, 0, 1, rows, cols,
          v1::DATA_TYPE_F32};
}

StatusOr<reference::Tensor> LayerCase::NewFloats(int64_t rows, int64_t cols) {
  GT_ASSIGN_OR_RETURN(memory_.emplace_back(),
                      measure_.Allocate(rows * cols * sizeof(float), "the reference's own steps"));
  return Floats(memory_.back().get(), rows, cols);
}

Status LayerCase::Fill(const reference::Tensor& target, reference::Distribution distribution,
                       float centre, float width) {
  if (target.data == nullptr) return OkStatus();
  return measure_.kernels().Run(
      reference::FillParameters{target, distribution, ++seed_ << 56, centre, width});
}

Status LayerCase::FillPart(const GemmSpec& spec, int part, int token_exponent) {
  const PrepackedInputs kind{.weight_exponent = -token_exponent - ExponentOfSum(spec.k)};
  GT_RETURN_IF_ERROR(kind.FillWeights(measure_, spec, At(kWeightSlots[part]), 1 + part));
  return Fill(At(kBiasSlots[part]), reference::Distribution::kNormal, 0, 0.5);
}

// Smaller weights would leave scales of f16 no bits.
int LayerCase::LargestTokenExponent(int64_t k) { return std::min(14, 19 - ExponentOfSum(k)); }

Status LayerCase::Multiply(const GemmSpec& spec, int part, const reference::Tensor& in,
                           const reference::Tensor& out,
                           const std::vector<reference::RowSpan>& spans) {
  reference::MultiplyParameters multiply{.a = in,
                                         .b = At(kWeightSlots[part]),
                                         .bias = At(kBiasSlots[part]),
                                         .want = reinterpret_cast<float*>(out.data),
                                         .m = in.rows,
                                         .n = spec.n,
                                         .k = spec.k,
                                         .a_k_major = true,
                                         .b_k_major = true,
                                         .sections = SectionsOf<reference::Index>(spec)};
  if (!spans.empty()) {
    const std::vector<reference::RowSpan> tiles = CutIntoTiles(spans);
    GT_ASSIGN_OR_RETURN(multiply.spans, Upload(tiles));
    multiply.span_count = std::ssize(tiles);
    multiply.bias.batches = spec.batches;
    multiply.bias.batch_stride = spec.n * BytesOf(spec.out_type);
  }
  return measure_.kernels().Run(multiply);
}

}  // namespace gemmtune
