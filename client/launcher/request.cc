#include "client/launcher/request.h"

#include <algorithm>
#include <array>

#include "ops/names.h"
#include "ops/problem.h"
#include "ops/product.h"

namespace gemmtune {
namespace {

constexpr bool Same(int ours, int theirs) { return ours == theirs; }
static_assert(Same(GEMMTUNE_CPU, v1::BACKEND_CPU) && Same(GEMMTUNE_CUDA, v1::BACKEND_CUDA));
static_assert(Same(GEMMTUNE_GEMM, v1::OPERATION_GEMM) &&
              Same(GEMMTUNE_FP8_ROWWISE, v1::OPERATION_FP8_ROWWISE) &&
              Same(GEMMTUNE_FP8_GROUPED_DYNAMIC, v1::OPERATION_FP8_GROUPED_DYNAMIC) &&
              Same(GEMMTUNE_FP8_GROUPED_STACKED, v1::OPERATION_FP8_GROUPED_STACKED));
static_assert(Same(GEMMTUNE_BF16, v1::DATA_TYPE_BF16) && Same(GEMMTUNE_F16, v1::DATA_TYPE_F16) &&
              Same(GEMMTUNE_F32, v1::DATA_TYPE_F32) && Same(GEMMTUNE_E4M3, v1::DATA_TYPE_E4M3));
static_assert(Same(GEMMTUNE_NT, v1::LAYOUT_NT) && Same(GEMMTUNE_NN, v1::LAYOUT_NN) &&
              Same(GEMMTUNE_TN, v1::LAYOUT_TN) && Same(GEMMTUNE_TT, v1::LAYOUT_TT));

constexpr uint32_t kFlagsInKey =
    GEMMTUNE_BIAS | GEMMTUNE_PRECISE | GEMMTUNE_NO_ZERO_OUTPUT | GEMMTUNE_CONSTANT_WEIGHTS;
constexpr uint32_t kKnownFlags = kFlagsInKey | GEMMTUNE_LATEST_PLAN_ONLY | GEMMTUNE_COMPARED_ONLY;

// More elements than any device holds, and few enough that no offset in bytes overflows.
constexpr int64_t kLongestSpan = int64_t{1} << 56;

bool IsExtent(int64_t value) { return value >= 0 && value <= kLargestExtent; }

bool IsGrouped(int op) {
  return op == GEMMTUNE_FP8_GROUPED_DYNAMIC || op == GEMMTUNE_FP8_GROUPED_STACKED;
}

// Whether `count` steps of `stride` elements stay within kLongestSpan.
bool IsSane(int64_t stride, int64_t count) {
  int64_t span = 0;
  return stride >= 0 && !__builtin_mul_overflow(stride, count, &span) && span <= kLongestSpan;
}

SeriesId IdOf(const gemmtune_problem& problem) {
  const auto given_or = [](int32_t value, int32_t usual) { return value != 0 ? value : usual; };
  const int32_t op = given_or(problem.op, GEMMTUNE_GEMM);
  const bool gemm = op == GEMMTUNE_GEMM;
  const int32_t dtype = given_or(problem.dtype, gemm ? GEMMTUNE_BF16 : GEMMTUNE_E4M3);
  return {.n = problem.n,
          .k = problem.k,
          .batches = std::max<int64_t>(problem.batch, 1),
          .backend = problem.backend,
          .ordinal = problem.device,
          .op = op,
          .dtype = dtype,
          .out_dtype = given_or(problem.out_dtype, gemm ? dtype : GEMMTUNE_BF16),
          .layout = given_or(problem.layout, GEMMTUNE_NT),
          .flags = problem.flags & kFlagsInKey};
}

// As far as Product::Slots needs it.
Product ProductOf(const SeriesId& id, int64_t rows) {
  const Grouping grouping =
      id.op == GEMMTUNE_FP8_GROUPED_DYNAMIC ? Grouping::kPadded : Grouping::kStacked;
  return {.m = rows,
          .n = id.n,
          .k = id.k,
          .batches = id.batches,
          .type = static_cast<v1::DataType>(id.dtype),
          .out_type = static_cast<v1::DataType>(id.out_dtype),
          .a_k_major = id.layout != GEMMTUNE_TN && id.layout != GEMMTUNE_TT,
          .b_k_major = id.layout != GEMMTUNE_NN && id.layout != GEMMTUNE_TN,
          .bias = (id.flags & GEMMTUNE_BIAS) != 0,
          .scaled = id.op != GEMMTUNE_GEMM,
          .grouping = IsGrouped(id.op) ? grouping : Grouping::kNone};
}

// A stride that is never taken becomes the dense one, so that a view of one row or one matrix
// shares its winner with a fresh tensor.
Status Place(const Operand& operand, const void* data, gemmtune_strides strides, Buffer& buffer) {
  const int64_t row = operand.rows > 1 && strides.row != 0 ? strides.row : operand.cols;
  if (row < operand.cols || !IsSane(row, operand.rows)) [[unlikely]] {
    return BadInput("the row stride of {} is {}, but its {} rows have {} elements each",
                    NameOf(operand.slot), row, operand.rows, operand.cols);
  }
  const int64_t dense = operand.rows * row;
  const int64_t batch = operand.batches > 1 && strides.batch != 0 ? strides.batch : dense;
  if (!IsSane(batch, operand.batches)) [[unlikely]] {
    return BadInput("the batch stride of {} is {}, which is negative or too large for {} matrices",
                    NameOf(operand.slot), batch, operand.batches);
  }
  const int64_t bytes = BytesOf(operand.type);
  if (bytes > 0 && (reinterpret_cast<uintptr_t>(data) & (bytes - 1)) != 0) [[unlikely]] {
    return BadInput("{} is not aligned to its elements' {} bytes", NameOf(operand.slot), bytes);
  }
  buffer = {.data = const_cast<void*>(data), .pitch = row * bytes, .batch_stride = batch * bytes};
  return OkStatus();
}

// Matrices may follow one another or be interleaved by rows, but must not share elements.
bool Overlaps(const Operand& out, const Buffer& buffer) {
  if (out.batches == 1 || out.rows == 0) return false;
  const int64_t row_bytes = out.RowBytes();
  const bool follow = buffer.batch_stride >= (out.rows - 1) * buffer.pitch + row_bytes;
  const bool interleaved = buffer.batch_stride >= row_bytes &&
                           buffer.pitch >= (out.batches - 1) * buffer.batch_stride + row_bytes;
  return !follow && !interleaved;
}

int AlignmentOf(const Buffer& buffer) {
  return CommonAlignment(reinterpret_cast<uintptr_t>(buffer.data) | buffer.pitch |
                         buffer.batch_stride);
}

Status PlaceOperands(const gemmtune_problem& problem, const gemmtune_operands& operands,
                     Purpose purpose, Request& request) {
  const auto slots = ProductOf(request.id, problem.m).Slots();
  const std::array<const void*, v1::Slot_MAX> pointers = {
      operands.a,       operands.b,       operands.out,       operands.bias,
      operands.a_scale, operands.b_scale, operands.row_counts};
  const std::array<gemmtune_strides, v1::Slot_MAX> strides = {
      problem.a, problem.b, problem.out, {}, problem.a_scale, problem.b_scale, {}};
  const bool needs_memory = purpose == Purpose::kLaunch && request.has_result();
  for (size_t i = 0; i < slots.size(); ++i) {
    const Operand& operand = slots[i];
    if (operand.type == v1::DATA_TYPE_UNSPECIFIED) {
      if (pointers[i] == nullptr) continue;
      return BadInput("{} is given, but the problem's op and flags do not call for it",
                      NameOf(operand.slot));
    }
    if (pointers[i] == nullptr && needs_memory && operand.rows * operand.cols > 0) [[unlikely]] {
      return BadInput("{} is null", NameOf(operand.slot));
    }
    Buffer& buffer = request.call.operands[operand.slot];
    GT_RETURN_IF_ERROR(Place(operand, pointers[i], strides[i], buffer));
    if (operand.slot == v1::SLOT_OUT && Overlaps(operand, buffer)) [[unlikely]] {
      return BadInput("the strides of out make its matrices overlap");
    }
  }
  return OkStatus();
}

}  // namespace

Status Decode(const gemmtune_problem& problem, const gemmtune_operands& operands, Purpose purpose,
              Request& request) {
  if (!IsExtent(problem.m) || !IsExtent(problem.n) || !IsExtent(problem.k) ||
      !IsExtent(problem.batch)) [[unlikely]] {
    return BadInput("m, n, k and batch are {}, {}, {} and {}, but each must be from 0 to {}",
                    problem.m, problem.n, problem.k, problem.batch, kLargestExtent);
  }
  if ((problem.flags & ~kKnownFlags) != 0) [[unlikely]] {
    return BadInput("this release does not have the flags {:#x}", problem.flags & ~kKnownFlags);
  }
  const bool misplaced = operands.workspace == nullptr ||
                         reinterpret_cast<uintptr_t>(operands.workspace) % kWorkspaceAlignment != 0;
  if (purpose == Purpose::kLaunch && operands.workspace_bytes != 0 &&
      (misplaced || operands.workspace_bytes < 0)) [[unlikely]] {
    return BadInput("the workspace is {} bytes at {}, but must be memory that is aligned to {}",
                    operands.workspace_bytes, operands.workspace, kWorkspaceAlignment);
  }
  request.id = IdOf(problem);
  request.latest_plan_only = (problem.flags & GEMMTUNE_LATEST_PLAN_ONLY) != 0;
  request.compared_only = (problem.flags & GEMMTUNE_COMPARED_ONLY) != 0;
  request.call.rows = problem.m;
  request.call.workspace = operands.workspace;
  request.call.workspace_bytes = operands.workspace_bytes;
  request.call.stream = operands.stream;
  GT_RETURN_IF_ERROR(PlaceOperands(problem, operands, purpose, request));
  request.id.align_a = AlignmentOf(request.call.operands[v1::SLOT_A]);
  request.id.align_b = AlignmentOf(request.call.operands[v1::SLOT_B]);
  request.id.align_out = AlignmentOf(request.call.operands[v1::SLOT_OUT]);
  return OkStatus();
}

StatusOr<v1::Problem> ProblemOf(const SeriesId& id, int64_t rows) {
  if (id.backend != GEMMTUNE_CPU && id.backend != GEMMTUNE_CUDA) {
    return BadInput("backend is {}, but must be GEMMTUNE_CPU or GEMMTUNE_CUDA", id.backend);
  }
  if (id.ordinal < 0 || (id.backend == GEMMTUNE_CPU && id.ordinal != 0)) {
    return BadInput("device is {}, but must be a GPU's ordinal, or 0 for the CPU", id.ordinal);
  }
  v1::Problem problem;
  problem.set_op(static_cast<v1::Operation>(id.op));
  for (const int64_t extent : {rows, id.n, id.k}) problem.add_shape(std::max<int64_t>(extent, 1));
  problem.set_dtype(static_cast<v1::DataType>(id.dtype));
  problem.set_out_dtype(static_cast<v1::DataType>(id.out_dtype));
  if (id.layout != GEMMTUNE_NT) problem.set_layout(static_cast<v1::Layout>(id.layout));
  if (IsGrouped(id.op)) {
    problem.set_groups(id.batches);
  } else if (id.batches > 1) {
    problem.set_batch(id.batches);
  }
  problem.set_bias((id.flags & GEMMTUNE_BIAS) != 0);
  problem.set_precise((id.flags & GEMMTUNE_PRECISE) != 0);
  problem.set_no_zero_output((id.flags & GEMMTUNE_NO_ZERO_OUTPUT) != 0);
  problem.set_constant_weights((id.flags & GEMMTUNE_CONSTANT_WEIGHTS) != 0);
  problem.mutable_align()->set_a(id.align_a);
  problem.mutable_align()->set_b(id.align_b);
  problem.mutable_align()->set_out(id.align_out);
  return Normalize(std::move(problem));
}

}  // namespace gemmtune
