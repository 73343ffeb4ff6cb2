#include "client/launcher/weights.h"

#include <tuple>

#include "client/launcher/request.h"
#include "ops/gemm_spec.h"
#include "ops/names.h"

namespace gemmtune {
namespace {

StatusOr<GemmSpec> PrepackedSpecOf(gemmtune_problem problem) {
  if (problem.weights == 0) return BadInput("weights is 0, but only quantized weights are packed");
  if (problem.op >= GEMMTUNE_LINEARS) {
    return BadInput(
        "a layer's weights are packed one by one, each as a gemm's or a grouped_stacked's");
  }
  if (problem.n == 0) return BadInput("n is 0, so there are no weights to pack");
  problem.backend = GEMMTUNE_CPU;
  problem.device = 0;
  Request request(problem, {});
  GT_RETURN_IF_ERROR(Decode(problem, Purpose::kQuery, request));
  GT_ASSIGN_OR_RETURN(const v1::Problem normal, ProblemOf(request.id, problem.m));
  return *GemmSpec::Of(normal);
}

Status CheckArrays(const GemmSpec& spec, const gemmtune_checkpoint_weight& weight) {
  using Array = std::tuple<const char*, const void*, bool>;
  for (const auto& [name, data, wanted] :
       {Array("values", weight.values, true), Array("scale", weight.scale, true),
        Array("zero", weight.zero, spec.b.zero_points),
        Array("global_scale", weight.global_scale, spec.b.global_scale),
        Array("group_index", weight.group_index, spec.act_order)}) {
    if (data == nullptr && wanted) return BadInput("{} is null", name);
    if (data != nullptr && !wanted) {
      return BadInput("{} is given, but the problem's weights and flags do not call for it", name);
    }
  }
  return OkStatus();
}

CheckpointMatrix MatrixOf(const GemmSpec& spec, const gemmtune_checkpoint_weight& stack,
                          int64_t group) {
  const Format& format = spec.b;
  const int64_t scales = CeilDiv(spec.n, format.scale.rows) *
                         (format.has_block_scales() ? CeilDiv(spec.k, format.scale.k) : 1);
  const auto at = [group](const void* data, int64_t bytes) {
    return data == nullptr ? nullptr : static_cast<const std::byte*>(data) + group * bytes;
  };
  CheckpointMatrix matrix{.format = format,
                          .n = spec.n,
                          .k = spec.k,
                          .codes = at(stack.values, spec.n * (spec.k * BitsOf(format.element) / 8)),
                          .scales = at(stack.scale, scales * BytesOf(format.scale.type)),
                          .zero_points = at(stack.zero, scales)};
  if (format.global_scale) matrix.global_scale = stack.global_scale[group];
  if (spec.act_order) matrix.group_index = std::span(stack.group_index + group * spec.k, spec.k);
  return matrix;
}

}  // namespace

StatusOr<int64_t> PackedSize(const gemmtune_problem& problem) {
  GT_ASSIGN_OR_RETURN(const GemmSpec spec, PrepackedSpecOf(problem));
  return spec.batches * spec.Packing().bytes;
}

Status PackInto(const gemmtune_problem& problem, const gemmtune_checkpoint_weight& weight,
                void* packed, int64_t bytes) {
  GT_ASSIGN_OR_RETURN(const GemmSpec spec, PrepackedSpecOf(problem));
  GT_RETURN_IF_ERROR(CheckArrays(spec, weight));
  const int64_t each = spec.Packing().bytes;
  if (packed == nullptr) return BadInput("packed is null");
  if (bytes < spec.batches * each) {
    return BadInput("packed has room for {} bytes, but the weights take {}", bytes,
                    spec.batches * each);
  }
  for (int64_t group = 0; group < spec.batches; ++group) {
    const Status status =
        Pack(MatrixOf(spec, weight, group), static_cast<std::byte*>(packed) + group * each);
    GT_RETURN_IF_ERROR(spec.grouped() ? Annotate(status, fmt::format("group {}", group)) : status);
  }
  return OkStatus();
}

}  // namespace gemmtune
