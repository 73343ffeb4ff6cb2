#include "client/launcher/problem_key.h"

#include <algorithm>
#include <utility>

#include "gemmtune/v1/device.pb.h"
#include "ops/gemm_spec.h"
#include "ops/problem.h"
#include "ops/sum.h"

namespace gemmtune {
namespace {

constexpr bool Same(int ours, int theirs) { return ours == theirs; }
static_assert(Same(GEMMTUNE_CPU, v1::BACKEND_CPU) && Same(GEMMTUNE_CUDA, v1::BACKEND_CUDA) &&
              Same(GEMMTUNE_HIP, v1::BACKEND_HIP));
static_assert(Same(GEMMTUNE_GEMM, v1::OPERATION_GEMM) &&
              Same(GEMMTUNE_FP8_ROWWISE, v1::OPERATION_FP8_ROWWISE) &&
              Same(GEMMTUNE_FP8_GROUPED_DYNAMIC, v1::OPERATION_FP8_GROUPED_DYNAMIC) &&
              Same(GEMMTUNE_FP8_GROUPED_STACKED, v1::OPERATION_FP8_GROUPED_STACKED) &&
              Same(GEMMTUNE_MX_GEMM, v1::OPERATION_MX_GEMM) &&
              Same(GEMMTUNE_INDEX_SHUFFLE, v1::OPERATION_INDEX_SHUFFLE) &&
              Same(GEMMTUNE_SUM, v1::OPERATION_SUM) &&
              Same(GEMMTUNE_GROUPED_DYNAMIC, v1::OPERATION_GROUPED_DYNAMIC) &&
              Same(GEMMTUNE_GROUPED_STACKED, v1::OPERATION_GROUPED_STACKED) &&
              Same(GEMMTUNE_LINEARS, v1::OPERATION_LINEARS) &&
              Same(GEMMTUNE_GATED, v1::OPERATION_GATED) &&
              Same(GEMMTUNE_EXPERTS, v1::OPERATION_EXPERTS));
static_assert(Same(GEMMTUNE_RELU, v1::ACTIVATION_RELU) &&
              Same(GEMMTUNE_SILU, v1::ACTIVATION_SILU) &&
              Same(GEMMTUNE_GELU, v1::ACTIVATION_GELU) &&
              Same(GEMMTUNE_GELU_TANH, v1::ACTIVATION_GELU_TANH) &&
              Same(GEMMTUNE_SWIGLU_CLAMPED, v1::ACTIVATION_SWIGLU_CLAMPED));
static_assert(Same(GEMMTUNE_BF16, v1::DATA_TYPE_BF16) && Same(GEMMTUNE_F16, v1::DATA_TYPE_F16) &&
              Same(GEMMTUNE_F32, v1::DATA_TYPE_F32) && Same(GEMMTUNE_E4M3, v1::DATA_TYPE_E4M3) &&
              Same(GEMMTUNE_MXFP4, v1::DATA_TYPE_MXFP4) &&
              Same(GEMMTUNE_MXFP6_E2M3, v1::DATA_TYPE_MXFP6_E2M3) &&
              Same(GEMMTUNE_MXFP6_E3M2, v1::DATA_TYPE_MXFP6_E3M2) &&
              Same(GEMMTUNE_INT32, v1::DATA_TYPE_INT32));
static_assert(Same(GEMMTUNE_WEIGHTS_FP8_TENSOR, v1::WEIGHT_FORMAT_FP8_TENSOR) &&
              Same(GEMMTUNE_WEIGHTS_FP8_ROW, v1::WEIGHT_FORMAT_FP8_ROW) &&
              Same(GEMMTUNE_WEIGHTS_FP8_BLOCK, v1::WEIGHT_FORMAT_FP8_BLOCK) &&
              Same(GEMMTUNE_WEIGHTS_INT8, v1::WEIGHT_FORMAT_INT8) &&
              Same(GEMMTUNE_WEIGHTS_INT4, v1::WEIGHT_FORMAT_INT4) &&
              Same(GEMMTUNE_WEIGHTS_INT4_ZERO, v1::WEIGHT_FORMAT_INT4_ZERO) &&
              Same(GEMMTUNE_WEIGHTS_MXFP4, v1::WEIGHT_FORMAT_MXFP4) &&
              Same(GEMMTUNE_WEIGHTS_NVFP4, v1::WEIGHT_FORMAT_NVFP4));
static_assert(GEMMTUNE_MOST_RANK == Reduction::kMostRank);
static_assert(Same(GEMMTUNE_NT, v1::LAYOUT_NT) && Same(GEMMTUNE_NN, v1::LAYOUT_NN) &&
              Same(GEMMTUNE_TN, v1::LAYOUT_TN) && Same(GEMMTUNE_TT, v1::LAYOUT_TT));

void SetExtents(const ProblemKey& id, int64_t rows, v1::Problem& problem) {
  problem.add_shape(std::max<int64_t>(rows, 1));
  problem.add_shape(std::max<int64_t>(id.n, 1));
  if (id.op == GEMMTUNE_SUM) {
    for (const int64_t extent : {id.k, id.batches, id.fifth}) problem.add_shape(extent);
    for (int d = (id.flags & ProblemKey::kFirstIsSummed) != 0 ? 0 : 1; d < Reduction::kMostRank;
         d += 2) {
      problem.add_dims(d);
    }
    return;
  }
  if (id.op == GEMMTUNE_INDEX_SHUFFLE) {
    problem.set_top_k(id.k);
  } else {
    problem.add_shape(id.k > 0 ? id.k : formats::kMxScale.k);
  }
  if (id.op == GEMMTUNE_EXPERTS) problem.set_top_k(id.fifth);
  if (id.op == GEMMTUNE_LINEARS) {
    const int64_t second = static_cast<uint32_t>(id.fifth);
    const int64_t third = id.fifth >> 32;
    problem.add_widths(id.n - second - third);
    problem.add_widths(second);
    if (third != 0) problem.add_widths(third);
  }
  if (id.grouping() != Grouping::kNone || id.op == GEMMTUNE_EXPERTS) {
    problem.set_groups(id.batches);
  } else if (id.batches > 1) {
    problem.set_batch(id.batches);
  }
}

}  // namespace

StatusOr<v1::Problem> ProblemOf(const ProblemKey& id, int64_t rows) {
  if (id.backend != GEMMTUNE_CPU && id.backend != GEMMTUNE_CUDA && id.backend != GEMMTUNE_HIP) {
    return BadInput("backend is {}, but must be GEMMTUNE_CPU, GEMMTUNE_CUDA or GEMMTUNE_HIP",
                    id.backend);
  }
  if (id.ordinal < 0 || (id.backend == GEMMTUNE_CPU && id.ordinal != 0)) {
    return BadInput("device is {}, but must be a GPU's ordinal, or 0 for the CPU", id.ordinal);
  }
  v1::Problem problem;
  problem.set_op(static_cast<v1::Operation>(id.op));
  SetExtents(id, rows, problem);
  problem.set_dtype(static_cast<v1::DataType>(id.dtype));
  problem.set_out_dtype(static_cast<v1::DataType>(id.out_dtype));
  if (id.layout != GEMMTUNE_NT) problem.set_layout(static_cast<v1::Layout>(id.layout));
  problem.set_bias((id.flags & GEMMTUNE_BIAS) != 0);
  problem.set_precise((id.flags & GEMMTUNE_PRECISE) != 0);
  problem.set_no_zero_output((id.flags & GEMMTUNE_NO_ZERO_OUTPUT) != 0);
  problem.set_weight_only((id.flags & GEMMTUNE_WEIGHT_ONLY) != 0);
  problem.set_constant_weights((id.flags & GEMMTUNE_CONSTANT_WEIGHTS) != 0);
  problem.set_weights(static_cast<v1::WeightFormat>(id.weights));
  problem.set_group_size(id.group_size);
  problem.set_scale_dtype(static_cast<v1::DataType>(id.scale_dtype));
  problem.set_quantize((id.flags & GEMMTUNE_QUANTIZE) != 0);
  problem.set_act_order((id.flags & GEMMTUNE_ACT_ORDER) != 0);
  problem.set_norm((id.flags & GEMMTUNE_NORM) != 0);
  problem.set_activation(static_cast<v1::Activation>(id.activation));
  problem.set_residual((id.flags & GEMMTUNE_RESIDUAL) != 0);
  problem.mutable_align()->set_a(id.align_a);
  if (id.op != GEMMTUNE_INDEX_SHUFFLE && id.op != GEMMTUNE_SUM) {
    problem.mutable_align()->set_b(id.align_b);
  }
  problem.mutable_align()->set_out(id.align_out);
  return Normalize(std::move(problem));
}

}  // namespace gemmtune
