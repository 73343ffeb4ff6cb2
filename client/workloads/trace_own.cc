// The Python package's calls. Each becomes the problem that the package asks the launcher for.

#include <algorithm>
#include <array>

#include "base/text.h"
#include "client/workloads/trace_inputs.h"
#include "client/workloads/trace_operators.h"
#include "ops/format.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

// These are the C API's gemmtune_problem_flags that are part of a problem.
constexpr int64_t kPreciseFlag = 1 << 1;
constexpr int64_t kNoZeroOutputFlag = 1 << 2;
constexpr int64_t kConstantWeightsFlag = 1 << 3;

Status AddWithFlags(const TraceEvent& event, size_t flags_index, LoggedProduct& product,
                    Tally& tally) {
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> values, NumbersAt(event, flags_index));
  const int64_t flags = values.empty() ? 0 : values.front();
  product.precise = (flags & kPreciseFlag) != 0;
  product.no_zero_output = (flags & kNoZeroOutputFlag) != 0;
  product.constant_weights = (flags & kConstantWeightsFlag) != 0;
  return tally.AddProduct(product);
}

// The first two inputs are x [..., K] and w [N, K].
StatusOr<LoggedProduct> LayerOf(const TraceEvent& event) {
  GT_ASSIGN_OR_RETURN(const TracedTensor x, TracedTensor::Of(event, 0, 1, TracedTensor::kAnyRank));
  GT_ASSIGN_OR_RETURN(TracedTensor w, TracedTensor::Of(event, 1, 2, 2));
  w.Transpose();
  return ProductOfTensors(x, w);
}

// The inputs are x, w, bias, flags and out_dtype.
Status AddLinear(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(LoggedProduct product, LayerOf(event));
  product.bias = !At(event.dims, 2).empty();
  product.kind.out = ScalarTypeAt(event, 4);
  return AddWithFlags(event, 3, product, tally);
}

// The inputs are x, w, their scales, bias and flags.
Status AddRowwise(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(LoggedProduct product, LayerOf(event));
  product.bias = !At(event.dims, 4).empty();
  return AddWithFlags(event, 5, product, tally);
}

template <size_t kCount>
StatusOr<std::array<int64_t, kCount>> NumbersFrom(const TraceEvent& event, size_t first) {
  std::array<int64_t, kCount> numbers{};
  for (size_t i = 0; i < kCount; ++i) {
    GT_ASSIGN_OR_RETURN(numbers[i], ParseWholeNumber(fmt::format("input {}", first + i + 1),
                                                     At(event.values, first + i)));
  }
  return numbers;
}

// A trace does not keep the text in which the package's operators take a Weight's format. So
// _trace.py wraps their calls in events whose inputs are x and numbers, of which these come first.
// It sets all that they give but N, which it returns.
StatusOr<int64_t> ReadWeightNumbers(const TraceEvent& event, v1::Problem& problem) {
  GT_ASSIGN_OR_RETURN(const auto numbers, NumbersFrom<8>(event, 1));
  const auto [n, groups, format, group_size, f16_scales, act_order, quantize, bias] = numbers;
  if (format >= v1::WEIGHT_FORMAT_BF16) return BadInput("the format {} is unknown", format);
  problem.set_groups(groups);
  problem.set_weights(static_cast<v1::WeightFormat>(format));
  problem.set_constant_weights(format != 0);
  problem.set_group_size(group_size);
  if (group_size > 0) problem.set_scale_dtype(f16_scales ? v1::DATA_TYPE_F16 : v1::DATA_TYPE_BF16);
  problem.set_act_order(act_order != 0);
  problem.set_quantize(quantize != 0);
  problem.set_bias(bias != 0);
  return n;
}

// This is a product with one Weight.
Status AddQuantized(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const TracedTensor x, TracedTensor::Of(event, 0, 1, TracedTensor::kAnyRank));
  v1::Problem weight;
  GT_ASSIGN_OR_RETURN(const int64_t n, ReadWeightNumbers(event, weight));
  const int64_t k = x.dims.back();
  GT_ASSIGN_OR_RETURN(LoggedProduct product, ProductOfTensors(x, {{k, n}, {1, k}, x.type}));
  if (x.type == "f32" || product.m == 0) {
    tally.LeaveOut("products of a Weight with no tokens, or with f32 ones");
    return OkStatus();
  }
  if (product.a.transposed) product.a = {};  // The package copies such tokens.
  product.kind.grouping = weight.groups() > 0 ? Grouping::kContiguous : Grouping::kNone;
  v1::Problem problem = ToProblem(product);
  problem.MergeFrom(weight);
  return tally.AddProduct(std::move(problem), product.kind, 1);
}

// This is a call of linears, gated or experts, or of linear with a fusion.
Status AddWholeLayer(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const TracedTensor x, TracedTensor::Of(event, 0, 1, TracedTensor::kAnyRank));
  v1::Problem problem;
  GT_ASSIGN_OR_RETURN(const int64_t n, ReadWeightNumbers(event, problem));
  GT_ASSIGN_OR_RETURN(const auto numbers, NumbersFrom<9>(event, 9));
  const auto [op, activation, norm, residual, constant, top_k, a, b, out] = numbers;
  if (op > v1::Operation_MAX || activation > v1::Activation_MAX) {
    return BadInput("the operation {} or the activation {} is unknown", op, activation);
  }
  if (std::max({a, b, out}) > kFullAlignment) return BadInput("an alignment is over 16");
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> widths, NumbersAt(event, 18));
  problem.set_op(static_cast<v1::Operation>(op));
  for (const int64_t extent : {x.Count(0, x.rank() - 1), n, x.dims.back()}) {
    problem.add_shape(extent);
  }
  GT_RETURN_IF_ERROR(SetField(problem, "dtype", x.type));
  problem.set_activation(static_cast<v1::Activation>(activation));
  problem.set_norm(norm != 0);
  problem.set_residual(residual != 0);
  if (constant != 0) problem.set_constant_weights(true);
  problem.set_top_k(top_k);
  problem.mutable_align()->set_a(static_cast<int>(a));
  problem.mutable_align()->set_b(static_cast<int>(b));
  problem.mutable_align()->set_out(static_cast<int>(out));
  if (problem.op() == v1::OPERATION_LINEARS) {
    problem.mutable_widths()->Assign(widths.begin(), widths.end());
  }
  return tally.Add(problem, 1);
}

// Gives `tensor` the batch that it has in common with `other`.
void Broadcast(TracedTensor& tensor, const TracedTensor& other) {
  const size_t added = std::max(tensor.rank(), other.rank()) - tensor.rank();
  tensor.dims.insert(tensor.dims.begin(), added, 1);
  tensor.strides.insert(tensor.strides.begin(), added, 0);
  for (size_t back = 3; back <= tensor.rank(); ++back) {
    const size_t dim = tensor.rank() - back;
    if (tensor.dims[dim] != 1) continue;
    tensor.strides[dim] = 0;
    if (back <= other.rank()) tensor.dims[dim] = other.dims[other.rank() - back];
  }
}

// The inputs are a, b and out_dtype. Matrices of `a` that share one of `b` are one tall matrix.
Status AddMatmul(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(TracedTensor a, TracedTensor::Of(event, 0, 2, TracedTensor::kAnyRank));
  GT_ASSIGN_OR_RETURN(TracedTensor b, TracedTensor::Of(event, 1, 2, TracedTensor::kAnyRank));
  Broadcast(a, b);
  Broadcast(b, a);
  size_t batch_dims = b.rank() - 2;
  while (batch_dims > 0 && b.strides[batch_dims - 1] == 0 && a.IsRowMajor(batch_dims - 1))
    --batch_dims;
  b.DropDims(batch_dims, b.rank() - 2);
  GT_ASSIGN_OR_RETURN(LoggedProduct product, ProductOfTensors(a, b));
  product.kind.out = ScalarTypeAt(event, 2);
  return tally.AddProduct(product);
}

// The inputs are x, w, their scales, the counts, `out` if `kInto`, the operation and flags.
template <bool kInto>
Status AddGrouped(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(TracedTensor x, TracedTensor::Of(event, 0, 2, 3));
  GT_ASSIGN_OR_RETURN(TracedTensor w, TracedTensor::Of(event, 1, 3, 3));
  const bool masked = x.rank() == 3;
  const int64_t groups = w.dims.front();
  x.DropDims(0, masked ? 1 : 0);
  w.DropDims(0, 1);
  w.Transpose();
  GT_ASSIGN_OR_RETURN(LoggedProduct product, ProductOfTensors(x, w));
  product.groups = groups;
  product.kind.grouping = masked ? Grouping::kMasked : Grouping::kContiguous;
  if (kInto) {
    GT_ASSIGN_OR_RETURN(const TracedTensor out, TracedTensor::Of(event, 5, 2, 3));
    product.out.pitch = out.strides[out.rank() - 2];
  }
  return AddWithFlags(event, kInto ? 7 : 6, product, tally);
}

// The inputs are a, b, their scales, the format, out_dtype and flags. A trace keeps no text, so
// only the bytes of a block tell the format.
Status AddMx(const TraceEvent& event, Tally& tally) {
  constexpr int64_t kFp4BlockBytes = formats::kMxScale.k / 2;
  GT_ASSIGN_OR_RETURN(TracedTensor a, TracedTensor::Of(event, 0, 2, TracedTensor::kAnyRank));
  GT_ASSIGN_OR_RETURN(TracedTensor b, TracedTensor::Of(event, 1, 2, 2));
  GT_ASSIGN_OR_RETURN(const TracedTensor b_scale, TracedTensor::Of(event, 3, 2, 2));
  if (b.dims.back() / kFp4BlockBytes != b_scale.dims.back() ||
      b.dims.back() % kFp4BlockBytes != 0) {
    tally.LeaveOut("mxfp6 products, as a trace does not say whether they are E2M3 or E3M2");
    return OkStatus();
  }
  const bool weight_only = At(event.dims, 2).empty();
  if (!weight_only) a.Unpack(a.rank() - 1);
  b.Unpack(1);
  b.Transpose();
  GT_ASSIGN_OR_RETURN(LoggedProduct product, ProductOfTensors(a, b));
  product.kind = {weight_only ? a.type : "mxfp4", "mxfp4", ScalarTypeAt(event, 5)};
  return AddWithFlags(event, 6, product, tally);
}

// The package leaves to PyTorch what is beyond the operation, such as an empty tensor.
Status AddIfPossible(const TraceEvent& event, v1::Problem problem, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const TracedTensor x, TracedTensor::Of(event, 0, 0, TracedTensor::kAnyRank));
  problem.mutable_shape()->Assign(x.dims.begin(), x.dims.end());
  GT_RETURN_IF_ERROR(SetField(problem, "dtype", x.type));
  if (Normalize(problem).ok()) return tally.Add(problem, 1);
  tally.LeaveOut(event.name + " beyond the operation's limits");
  return OkStatus();
}

// The inputs are x and dims.
Status AddSum(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> dims, NumbersAt(event, 1));
  v1::Problem problem;
  problem.set_op(v1::OPERATION_SUM);
  problem.mutable_dims()->Assign(dims.begin(), dims.end());
  return AddIfPossible(event, std::move(problem), tally);
}

// The inputs are scores, valid_tokens and top_k.
Status AddShuffle(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> top_k, NumbersAt(event, 2));
  v1::Problem problem;
  problem.set_op(v1::OPERATION_INDEX_SHUFFLE);
  if (!top_k.empty()) problem.set_top_k(top_k.front());
  return AddIfPossible(event, std::move(problem), tally);
}

constexpr TracedOperator kOwnOperators[] = {
    {"gemmtune::linear", AddLinear},
    {"gemmtune::quantized", AddQuantized},
    {"gemmtune::whole_layer", AddWholeLayer},
    {"gemmtune::matmul", AddMatmul},
    {"gemmtune::fp8_rowwise", AddRowwise},
    {"gemmtune::grouped", AddGrouped<false>},
    {"gemmtune::grouped_into", AddGrouped<true>},
    {"gemmtune::mx_gemm", AddMx},
    {"gemmtune::sum", AddSum},
    {"gemmtune::index_shuffle", AddShuffle},
};

}  // namespace

std::span<const TracedOperator> OwnOperators() { return kOwnOperators; }

}  // namespace gemmtune
