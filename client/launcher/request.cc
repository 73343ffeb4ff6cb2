#include "client/launcher/request.h"

#include <algorithm>
#include <span>
#include <utility>

#include "client/launcher/stored.h"
#include "ops/index_shuffle.h"
#include "ops/mx_gemm.h"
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
              Same(GEMMTUNE_SUM, v1::OPERATION_SUM));
static_assert(Same(GEMMTUNE_BF16, v1::DATA_TYPE_BF16) && Same(GEMMTUNE_F16, v1::DATA_TYPE_F16) &&
              Same(GEMMTUNE_F32, v1::DATA_TYPE_F32) && Same(GEMMTUNE_E4M3, v1::DATA_TYPE_E4M3) &&
              Same(GEMMTUNE_MXFP4, v1::DATA_TYPE_MXFP4) &&
              Same(GEMMTUNE_MXFP6_E2M3, v1::DATA_TYPE_MXFP6_E2M3) &&
              Same(GEMMTUNE_MXFP6_E3M2, v1::DATA_TYPE_MXFP6_E3M2) &&
              Same(GEMMTUNE_INT32, v1::DATA_TYPE_INT32));
static_assert(GEMMTUNE_MOST_RANK == Reduction::kMostRank);
static_assert(Same(GEMMTUNE_NT, v1::LAYOUT_NT) && Same(GEMMTUNE_NN, v1::LAYOUT_NN) &&
              Same(GEMMTUNE_TN, v1::LAYOUT_TN) && Same(GEMMTUNE_TT, v1::LAYOUT_TT));

constexpr uint32_t kFlagsInKey = GEMMTUNE_BIAS | GEMMTUNE_PRECISE | GEMMTUNE_NO_ZERO_OUTPUT |
                                 GEMMTUNE_CONSTANT_WEIGHTS | GEMMTUNE_WEIGHT_ONLY;
constexpr uint32_t kKnownFlags = kFlagsInKey | GEMMTUNE_LATEST_PLAN_ONLY | GEMMTUNE_COMPARED_ONLY;
// A flag of SeriesId alone.
constexpr uint32_t kFirstIsSummed = 1U << 31;

bool IsExtent(int64_t value) { return value >= 0 && value <= kLargestExtent; }

bool IsGrouped(int op) {
  return op == GEMMTUNE_FP8_GROUPED_DYNAMIC || op == GEMMTUNE_FP8_GROUPED_STACKED;
}

int32_t UsualType(int32_t op) {
  if (op == GEMMTUNE_GEMM || op == GEMMTUNE_INDEX_SHUFFLE) return GEMMTUNE_BF16;
  if (op == GEMMTUNE_MX_GEMM) return GEMMTUNE_MXFP4;
  return op == GEMMTUNE_SUM ? GEMMTUNE_F32 : GEMMTUNE_E4M3;
}

int32_t UsualOutType(int32_t op, int32_t dtype) {
  if (op == GEMMTUNE_GEMM || op == GEMMTUNE_SUM) return dtype;
  if (op == GEMMTUNE_MX_GEMM) return GEMMTUNE_F16;
  return op == GEMMTUNE_INDEX_SHUFFLE ? GEMMTUNE_INT32 : GEMMTUNE_BF16;
}

SeriesId IdOf(const gemmtune_problem& problem) {
  const auto given_or = [](int32_t value, int32_t usual) { return value != 0 ? value : usual; };
  const int32_t op = given_or(problem.op, GEMMTUNE_GEMM);
  const int32_t dtype = given_or(problem.dtype, UsualType(op));
  return {.n = problem.n,
          .k = problem.k,
          .batches = std::max<int64_t>(problem.batch, 1),
          .backend = problem.backend,
          .ordinal = problem.device,
          .op = op,
          .dtype = dtype,
          .out_dtype = given_or(problem.out_dtype, UsualOutType(op, dtype)),
          .layout = given_or(problem.layout, GEMMTUNE_NT),
          .flags = problem.flags & kFlagsInKey};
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

Status PlaceProduct(const gemmtune_problem& problem, const gemmtune_operands& operands,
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

Status PlaceMxProduct(const gemmtune_problem& problem, const gemmtune_operands& operands,
                      Purpose purpose, Request& request) {
  const SeriesId& id = request.id;
  const int64_t m = problem.m;
  const bool plain_a = (id.flags & GEMMTUNE_WEIGHT_ONLY) != 0;
  const int64_t packed_bytes = id.k * (id.dtype == GEMMTUNE_MXFP4 ? 4 : 6) / 8;
  const int64_t blocks = id.k / MxProduct::kBlock;
  const Stored a = {v1::SLOT_A, plain_a ? 2 : 1, 1, m, plain_a ? id.k : packed_bytes};
  const Stored b = {v1::SLOT_B, 1, 1, id.n, packed_bytes};
  const Stored out = {v1::SLOT_OUT, ElementBytes(id.out_dtype), 1, m, id.n};
  const Stored a_scale = {v1::SLOT_A_SCALE, plain_a ? 0 : 1, 1, m, blocks};
  const Stored b_scale = {v1::SLOT_B_SCALE, 1, 1, id.n, blocks};

  const bool needed = purpose == Purpose::kLaunch && request.has_result();
  Call& call = request.call;
  GT_RETURN_IF_ERROR(Place(a, operands.a, problem.a, needed, call));
  GT_RETURN_IF_ERROR(Place(b, operands.b, problem.b, needed, call));
  GT_RETURN_IF_ERROR(Place(out, operands.out, problem.out, needed, call));
  GT_RETURN_IF_ERROR(Place(a_scale, operands.a_scale, problem.a_scale, needed, call));
  return Place(b_scale, operands.b_scale, problem.b_scale, needed, call);
}

Status PlaceShuffle(const gemmtune_problem& problem, const gemmtune_operands& operands,
                    Purpose purpose, Request& request) {
  const int64_t start = problem.expert_start;
  const int64_t end = problem.expert_end == 0 ? problem.n : problem.expert_end;
  if (problem.n == 0 || problem.k != 0 || problem.top_k < 0) {
    return BadInput(
        "n, k and top_k are {}, {} and {}, but a shuffle has n experts, no k, and a "
        "top_k of at least 1",
        problem.n, problem.k, problem.top_k);
  }
  if (start < 0 || start > end || end > problem.n) {
    return BadInput("expert_start and expert_end are {} and {}, but must be in order, from 0 to {}",
                    start, end, problem.n);
  }
  Call& call = request.call;
  call.scalars[Shuffle::kExpertStart] = start;
  call.scalars[Shuffle::kExpertEnd] = end;
  request.id.k = std::max(problem.top_k, 1);
  if (problem.m == 0) request.zero_bytes = (problem.n + 2) * ElementBytes(GEMMTUNE_INT32);

  const bool needed = purpose == Purpose::kLaunch;
  const Stored scores = {v1::SLOT_A, ElementBytes(request.id.dtype), 1, problem.m, problem.n};
  const int64_t picks = problem.m * request.id.k;
  GT_RETURN_IF_ERROR(Place(scores, operands.a, problem.a, needed, call));
  GT_RETURN_IF_ERROR(
      PlaceRun(v1::SLOT_OUT, GEMMTUNE_INT32, problem.n + 2, operands.out, needed, call));
  GT_RETURN_IF_ERROR(PlaceRun(v1::SLOT_VALID_TOKENS, GEMMTUNE_INT32, 1, operands.valid_tokens,
                              /*needed=*/false, call));
  GT_RETURN_IF_ERROR(PlaceRun(v1::SLOT_EXPERT_INDICES, GEMMTUNE_INT32, picks,
                              operands.expert_indices, needed, call));
  return PlaceRun(v1::SLOT_TOKEN_INDICES, GEMMTUNE_INT32, picks, operands.token_indices, needed,
                  call);
}

Status PlaceSum(const gemmtune_problem& problem, const gemmtune_operands& operands, Purpose purpose,
                Request& request) {
  if ((problem.m | problem.n | problem.k | problem.batch) != 0 || problem.rank < 1 ||
      problem.rank > Reduction::kMostRank || problem.dims >> problem.rank != 0) {
    return BadInput(
        "rank is {} and dims is {:#b}, but a sum has a rank from 1 to {}, a bit of "
        "dims for each dimension, and no m, n, k or batch",
        problem.rank, problem.dims, Reduction::kMostRank);
  }
  const std::span shape(problem.shape, problem.rank);
  if (!Reduction::IsSane(shape)) {
    return BadInput("the shape is {}, which is negative or more than any device holds",
                    fmt::join(shape, "x"));
  }
  const Reduction sum = Reduction::Merge(shape, problem.dims == 0 ? ~0U : problem.dims);
  const auto extent = [&](int d) { return std::max<int64_t>(sum.extents[d], 1); };
  SeriesId& id = request.id;
  id.n = extent(1);
  id.k = extent(2);
  id.batches = extent(3);
  id.fifth = extent(4);
  if (sum.first_summed) id.flags |= kFirstIsSummed;
  const int64_t elements = sum.Elements();
  const int64_t results = sum.Results();
  Call& call = request.call;
  call.rows = elements == 0 ? 0 : sum.extents[0];
  if (elements == 0) request.zero_bytes = results * ElementBytes(id.dtype);

  const bool needed = purpose == Purpose::kLaunch;
  GT_RETURN_IF_ERROR(PlaceRun(v1::SLOT_A, id.dtype, elements, operands.a, needed, call));
  return PlaceRun(v1::SLOT_OUT, id.dtype, results, operands.out, needed, call);
}

// The name of a field that is set, though only other operations have it. Null if there is none.
const char* ForeignField(const gemmtune_problem& problem, const gemmtune_operands& operands,
                         int32_t op) {
  if (op != GEMMTUNE_INDEX_SHUFFLE) {
    if ((problem.top_k | problem.expert_start | problem.expert_end) != 0) {
      return "top_k, expert_start or expert_end";
    }
    if (operands.valid_tokens != nullptr || operands.expert_indices != nullptr ||
        operands.token_indices != nullptr) {
      return "valid_tokens, expert_indices or token_indices";
    }
  }
  if (op != GEMMTUNE_SUM && (problem.rank != 0 || problem.dims != 0)) return "rank or dims";
  if (op < GEMMTUNE_MX_GEMM || op > GEMMTUNE_SUM) return nullptr;
  if (operands.bias != nullptr || operands.row_counts != nullptr) return "bias or row_counts";
  if (op == GEMMTUNE_MX_GEMM) return nullptr;
  if (operands.b != nullptr || operands.a_scale != nullptr || operands.b_scale != nullptr) {
    return "b, a_scale or b_scale";
  }
  return op == GEMMTUNE_SUM && (problem.a.row | problem.out.row) != 0 ? "a stride" : nullptr;
}

Status PlaceOperands(const gemmtune_problem& problem, const gemmtune_operands& operands,
                     Purpose purpose, Request& request) {
  if (const char* const field = ForeignField(problem, operands, request.id.op)) [[unlikely]] {
    return BadInput("{} is given, but the problem's op does not call for it", field);
  }
  switch (request.id.op) {
    case GEMMTUNE_MX_GEMM:
      return PlaceMxProduct(problem, operands, purpose, request);
    case GEMMTUNE_INDEX_SHUFFLE:
      return PlaceShuffle(problem, operands, purpose, request);
    case GEMMTUNE_SUM:
      return PlaceSum(problem, operands, purpose, request);
    default:
      return PlaceProduct(problem, operands, purpose, request);
  }
}

void SetExtents(const SeriesId& id, int64_t rows, v1::Problem& problem) {
  problem.add_shape(std::max<int64_t>(rows, 1));
  problem.add_shape(std::max<int64_t>(id.n, 1));
  if (id.op == GEMMTUNE_SUM) {
    for (const int64_t extent : {id.k, id.batches, id.fifth}) problem.add_shape(extent);
    for (int d = (id.flags & kFirstIsSummed) != 0 ? 0 : 1; d < Reduction::kMostRank; d += 2) {
      problem.add_dims(d);
    }
    return;
  }
  if (id.op == GEMMTUNE_INDEX_SHUFFLE) {
    problem.set_top_k(id.k);
  } else {
    problem.add_shape(id.k > 0 ? id.k : MxProduct::kBlock);
  }
  if (IsGrouped(id.op)) {
    problem.set_groups(id.batches);
  } else if (id.batches > 1) {
    problem.set_batch(id.batches);
  }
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
  problem.mutable_align()->set_a(id.align_a);
  if (id.op != GEMMTUNE_INDEX_SHUFFLE && id.op != GEMMTUNE_SUM) {
    problem.mutable_align()->set_b(id.align_b);
  }
  problem.mutable_align()->set_out(id.align_out);
  return Normalize(std::move(problem));
}

}  // namespace gemmtune
