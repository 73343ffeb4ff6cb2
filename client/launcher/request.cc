#include "client/launcher/request.h"

#include <algorithm>

#include "client/launcher/layer_operands.h"
#include "client/launcher/operands.h"
#include "client/launcher/stored.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

constexpr uint32_t kFlagsInKey = GEMMTUNE_BIAS | GEMMTUNE_PRECISE | GEMMTUNE_NO_ZERO_OUTPUT |
                                 GEMMTUNE_CONSTANT_WEIGHTS | GEMMTUNE_WEIGHT_ONLY |
                                 GEMMTUNE_QUANTIZE | GEMMTUNE_ACT_ORDER | GEMMTUNE_NORM |
                                 GEMMTUNE_RESIDUAL;
constexpr uint32_t kKnownFlags = kFlagsInKey | GEMMTUNE_LATEST_PLAN_ONLY | GEMMTUNE_COMPARED_ONLY |
                                 GEMMTUNE_AWAIT_LOOKUP | GEMMTUNE_INT32_IDS | GEMMTUNE_HALF_SHARES |
                                 GEMMTUNE_JIT_ONLY | GEMMTUNE_HOST_BOUND;

bool IsExtent(int64_t value) { return value >= 0 && value <= kLargestExtent; }

// An operation that this release does not have is refused with its series.
int32_t UsualType(int32_t op) {
  if (const GemmSpelling* const gemm = FindSpelling(op)) return gemm->inputs.front().element;
  return op == GEMMTUNE_SUM ? GEMMTUNE_F32 : GEMMTUNE_BF16;
}

int32_t UsualOutType(int32_t op, int32_t dtype) {
  if (const GemmSpelling* const gemm = FindSpelling(op)) {
    return gemm->DefaultResult(static_cast<v1::DataType>(dtype));
  }
  return op == GEMMTUNE_SUM || op == GEMMTUNE_EXPERTS ? dtype : GEMMTUNE_INT32;
}

ProblemKey IdOf(const gemmtune_problem& problem) {
  const auto given_or = [](int32_t value, int32_t usual) { return value != 0 ? value : usual; };
  const int32_t op = given_or(problem.op, GEMMTUNE_GEMM);
  const int32_t dtype = problem.dtype != 0 ? problem.dtype : UsualType(op);
  const bool whole_row = problem.group_size == GEMMTUNE_WHOLE_ROW;
  return {.n = problem.n,
          .k = problem.k,
          .batches = std::max<int64_t>(problem.batch, 1),
          .backend = problem.backend,
          .ordinal = problem.device,
          .op = op,
          .dtype = dtype,
          .out_dtype = problem.out_dtype != 0 ? problem.out_dtype : UsualOutType(op, dtype),
          .layout = given_or(problem.layout, GEMMTUNE_NT),
          .flags = problem.flags & kFlagsInKey,
          .activation = problem.activation,
          .weights = problem.weights,
          .group_size = whole_row ? static_cast<int32_t>(problem.k) : problem.group_size,
          .scale_dtype = problem.scale_dtype};
}

// It spells out every member, as clearing a Call first would take a fifth of the time of a hit.
Call CallOf(const gemmtune_problem& problem, const gemmtune_operands& given) {
  static_assert(v1::Slot_MAX == v1::SLOT_SHARES);
  const auto at = [](const void* data) { return Buffer{const_cast<void*>(data), 0, 0}; };
  return {.rows = problem.m,
          // These follow the order of v1::Slot.
          .operands = {at(nullptr),
                       at(given.a),
                       at(given.b),
                       at(given.out),
                       at(given.bias),
                       at(given.a_scale),
                       at(given.b_scale),
                       at(given.row_counts),
                       at(given.valid_tokens),
                       at(given.expert_indices),
                       at(given.token_indices),
                       at(given.b2),
                       at(given.b3),
                       at(given.bias2),
                       at(given.bias3),
                       at(given.out2),
                       at(given.out3),
                       at(given.norm),
                       at(given.residual),
                       at(given.ids),
                       at(given.shares)},
          .scalars = {0, 0, 0, 0},
          .workspace = given.workspace,
          .workspace_bytes = given.workspace_bytes,
          .stream = given.stream};
}

}  // namespace

Request::Request(const gemmtune_problem& problem, const gemmtune_operands& operands)
    : id(IdOf(problem)), call(CallOf(problem, operands)), flags(problem.flags) {}

// It is compiled as one function with the checks of a gemm, which then fold into one another.
[[gnu::flatten]] Status Decode(const gemmtune_problem& problem, Purpose purpose, Request& request) {
  if (!IsExtent(problem.m) || !IsExtent(problem.n) || !IsExtent(problem.k) ||
      !IsExtent(problem.batch)) [[unlikely]] {
    return BadInput("m, n, k and batch are {}, {}, {} and {}, but each must be from 0 to {}",
                    problem.m, problem.n, problem.k, problem.batch, kLargestExtent);
  }
  if ((problem.flags & ~kKnownFlags) != 0) [[unlikely]] {
    return BadInput("this release does not have the flags {:#x}", problem.flags & ~kKnownFlags);
  }
  const Call& call = request.call;
  const bool misplaced = call.workspace == nullptr ||
                         reinterpret_cast<uintptr_t>(call.workspace) % kWorkspaceAlignment != 0;
  if (purpose == Purpose::kLaunch && call.workspace_bytes != 0 &&
      (misplaced || call.workspace_bytes < 0)) [[unlikely]] {
    return BadInput("the workspace is {} bytes at {}, but must be memory that is aligned to {}",
                    call.workspace_bytes, call.workspace, kWorkspaceAlignment);
  }
  GT_RETURN_IF_ERROR(RefuseForeignFields(problem, request));
  if (IsLayer(request)) [[unlikely]]
    return PlaceLayer(problem, purpose, request);
  GT_RETURN_IF_ERROR(PlaceOperands(problem, purpose, request));
  request.id.align_a = AlignmentOf(call, v1::SLOT_A);
  request.id.align_b = AlignmentOf(call, v1::SLOT_B);
  request.id.align_out = AlignmentOf(call, v1::SLOT_OUT);
  return OkStatus();
}

}  // namespace gemmtune
