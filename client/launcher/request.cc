#include "client/launcher/request.h"

#include <algorithm>
#include <utility>

#include "ops/names.h"
#include "ops/problem.h"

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

// An operand as it is stored. This restates Product::Slots where the compiler can see through it.
struct Stored {
  v1::Slot slot;
  int64_t bytes;  // Of an element. Zero if the problem has no such operand.
  int64_t batches;
  int64_t rows;
  int64_t cols;
};

// A type that no operation takes is refused with its series.
int64_t ElementBytes(int32_t dtype) {
  if (dtype == GEMMTUNE_BF16 || dtype == GEMMTUNE_F16) return 2;
  return dtype == GEMMTUNE_F32 ? 4 : 1;
}

// Out of line, so that the checks which pass cost next to nothing.
template <typename... Args>
[[gnu::cold, gnu::noinline]] Status Refuse(v1::Slot slot, const char* format, Args... args) {
  return BadInput("{}", fmt::format(fmt::runtime(format), NameOf(slot), args...));
}

// A stride that is never taken becomes the dense one, so that a view of one row or one matrix
// shares its winner with a fresh tensor.
[[gnu::always_inline]] inline Status Place(const Stored& operand, const void* data,
                                           gemmtune_strides strides, bool needed, Call& call) {
  const v1::Slot slot = operand.slot;
  if (operand.bytes == 0) {
    if (data == nullptr) return OkStatus();
    return Refuse(slot, "{} is given, but the problem's op and flags do not call for it");
  }
  if (data == nullptr && needed && operand.rows * operand.cols > 0) {
    return Refuse(slot, "{} is null");
  }
  const int64_t row = operand.rows > 1 && strides.row != 0 ? strides.row : operand.cols;
  if (row < operand.cols || !IsSane(row, operand.rows)) {
    return Refuse(slot, "the row stride of {} is {}, but its {} rows have {} elements each", row,
                  operand.rows, operand.cols);
  }
  const int64_t batch =
      operand.batches > 1 && strides.batch != 0 ? strides.batch : operand.rows * row;
  if (!IsSane(batch, operand.batches)) {
    return Refuse(slot,
                  "the batch stride of {} is {}, which is negative or too large for {} matrices",
                  batch, operand.batches);
  }
  const int64_t bytes = operand.bytes;
  if ((reinterpret_cast<uintptr_t>(data) & (bytes - 1)) != 0) {
    return Refuse(slot, "{} is not aligned to its elements' {} bytes", bytes);
  }
  call.operands[slot] = {const_cast<void*>(data), row * bytes, batch * bytes};
  return OkStatus();
}

// Matrices may follow one another or be interleaved by rows, but must not share elements.
bool Overlaps(const Stored& out, const Buffer& buffer) {
  if (out.batches == 1 || out.rows == 0) return false;
  const int64_t row_bytes = out.cols * out.bytes;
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
  const SeriesId& id = request.id;
  const int64_t m = problem.m;
  const int64_t bytes = ElementBytes(id.dtype);
  const int64_t out_bytes = ElementBytes(id.out_dtype);
  const int64_t scale_bytes = id.op == GEMMTUNE_GEMM ? 0 : sizeof(float);
  const int64_t row_batches = id.op == GEMMTUNE_FP8_GROUPED_STACKED ? 1 : id.batches;
  Stored a = {v1::SLOT_A, bytes, row_batches, m, id.k};
  Stored b = {v1::SLOT_B, bytes, id.batches, id.n, id.k};
  if (id.layout == GEMMTUNE_TN || id.layout == GEMMTUNE_TT) std::swap(a.rows, a.cols);
  if (id.layout == GEMMTUNE_NN || id.layout == GEMMTUNE_TN) std::swap(b.rows, b.cols);
  const Stored out = {v1::SLOT_OUT, out_bytes, row_batches, m, id.n};
  const Stored bias = {v1::SLOT_BIAS, (id.flags & GEMMTUNE_BIAS) != 0 ? out_bytes : 0, 1, 1, id.n};
  const Stored a_scale = {v1::SLOT_A_SCALE, scale_bytes, row_batches, 1, m};
  const Stored b_scale = {v1::SLOT_B_SCALE, scale_bytes, id.batches, 1, id.n};
  const Stored counts = {v1::SLOT_ROW_COUNTS, IsGrouped(id.op) ? 8 : 0, 1, 1, id.batches};

  const bool needed = purpose == Purpose::kLaunch && request.has_result();
  Call& call = request.call;
  GT_RETURN_IF_ERROR(Place(a, operands.a, problem.a, needed, call));
  GT_RETURN_IF_ERROR(Place(b, operands.b, problem.b, needed, call));
  GT_RETURN_IF_ERROR(Place(out, operands.out, problem.out, needed, call));
  GT_RETURN_IF_ERROR(Place(bias, operands.bias, {}, needed, call));
  GT_RETURN_IF_ERROR(Place(a_scale, operands.a_scale, problem.a_scale, needed, call));
  GT_RETURN_IF_ERROR(Place(b_scale, operands.b_scale, problem.b_scale, needed, call));
  GT_RETURN_IF_ERROR(Place(counts, operands.row_counts, {}, needed, call));
  if (!Overlaps(out, call.operands[v1::SLOT_OUT])) return OkStatus();
  return Refuse(v1::SLOT_OUT, "the strides of {} make its matrices overlap");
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
