#include "client/launcher/operands.h"

#include <algorithm>
#include <span>
#include <utility>

#include "client/launcher/stored.h"
#include "ops/gemm_spec.h"
#include "ops/index_shuffle.h"
#include "ops/sum.h"
#include "ops/weight_formats.h"

namespace gemmtune {
namespace {

constexpr GemmSpelling kPlainGemm = *FindSpelling(GEMMTUNE_GEMM);

// Matrices may follow one another or be interleaved by rows, but must not share elements.
bool Overlaps(const Stored& out, const Buffer& buffer) {
  if (out.batches == 1 || out.rows == 0) return false;
  const int64_t row_bytes = out.cols * out.bytes;
  const bool follow = buffer.batch_stride >= (out.rows - 1) * buffer.pitch + row_bytes;
  const bool interleaved = buffer.batch_stride >= row_bytes &&
                           buffer.pitch >= (out.batches - 1) * buffer.batch_stride + row_bytes;
  return !follow && !interleaved;
}

// Refuses the first of these operands that is given.
template <typename... Slots>
Status CheckAbsent(const Call& call, v1::Slot slot, Slots... others) {
  if (call.operands[slot].data != nullptr) {
    return Refuse(slot, "{} is given, but the problem's op and flags do not call for it");
  }
  if constexpr (sizeof...(others) > 0) return CheckAbsent(call, others...);
  return OkStatus();
}

// Checks an Operand that is flat. It has no distances, so only its address counts towards its
// alignment.
Status CheckRun(v1::Slot slot, int32_t dtype, int64_t count, bool needed, const Call& call) {
  return CheckAddress(slot, ElementBytes(dtype), count, needed, call);
}

// For OPERATION_GEMM, `spelling` is a constant that the compiler folds into the checks.
Status PlaceGemm(const GemmSpelling& spelling, const gemmtune_problem& problem, Purpose purpose,
                 Request& request) {
  const ProblemKey& id = request.id;
  Call& call = request.call;
  const bool needed = purpose == Purpose::kLaunch && request.has_result();
  const bool may_broadcast = spelling.op == v1::OPERATION_GEMM;
  const int64_t bytes = ElementBytes(id.dtype);
  // Stacked groups share one A, and one result.
  const int64_t row_batches = spelling.grouping == Grouping::kContiguous ? 1 : id.batches;

  Stored a = {v1::SLOT_A, bytes, row_batches, problem.m, id.k, may_broadcast};
  if (id.layout == GEMMTUNE_TN || id.layout == GEMMTUNE_TT) std::swap(a.rows, a.cols);
  GT_RETURN_IF_ERROR(Place(a, problem.a, needed, call));

  Stored b = {v1::SLOT_B, bytes, id.batches, id.n, id.k, may_broadcast};
  if (id.layout == GEMMTUNE_NN || id.layout == GEMMTUNE_TN) std::swap(b.rows, b.cols);
  GT_RETURN_IF_ERROR(id.weights == 0
                         ? Place(b, problem.b, needed, call)
                         : PlacePackedWeights(id, v1::SLOT_B, id.n, id.k, problem.b, needed, call));

  const Stored out = {v1::SLOT_OUT, ElementBytes(id.out_dtype), row_batches, problem.m, id.n};
  GT_RETURN_IF_ERROR(Place(out, problem.out, needed, call));
  if (Overlaps(out, call.operands[v1::SLOT_OUT])) {
    return Refuse(v1::SLOT_OUT, "the strides of {} make its matrices overlap");
  }

  GT_RETURN_IF_ERROR((id.flags & GEMMTUNE_BIAS) != 0
                         ? Place({v1::SLOT_BIAS, out.bytes, 1, 1, id.n}, {}, needed, call)
                         : CheckAbsent(call, v1::SLOT_BIAS));
  if (spelling.inputs.front().has_row_scales()) {
    const Stored a_scale = {v1::SLOT_A_SCALE, sizeof(float), row_batches, 1, problem.m};
    const Stored b_scale = {v1::SLOT_B_SCALE, sizeof(float), id.batches, 1, id.n};
    GT_RETURN_IF_ERROR(Place(a_scale, problem.a_scale, needed, call));
    GT_RETURN_IF_ERROR(Place(b_scale, problem.b_scale, needed, call));
  } else {
    GT_RETURN_IF_ERROR(CheckAbsent(call, v1::SLOT_A_SCALE, v1::SLOT_B_SCALE));
  }
  if (spelling.grouping == Grouping::kNone) return CheckAbsent(call, v1::SLOT_ROW_COUNTS);
  return Place({v1::SLOT_ROW_COUNTS, sizeof(int64_t), 1, 1, id.batches}, {}, needed, call);
}

[[gnu::flatten, gnu::noinline]] Status PlaceOtherGemm(const gemmtune_problem& problem,
                                                      Purpose purpose, Request& request) {
  const GemmSpelling* const spelling = FindSpelling(request.id.op);
  if (spelling == nullptr) return OkStatus();  // It is refused with its series.
  return PlaceGemm(*spelling, problem, purpose, request);
}

[[gnu::noinline]] Status PlaceMxGemm(const gemmtune_problem& problem, Purpose purpose,
                                     Request& request) {
  const ProblemKey& id = request.id;
  const int64_t m = problem.m;
  const bool plain_a = (id.flags & GEMMTUNE_WEIGHT_ONLY) != 0;
  // A type that the operation does not take is refused with its series.
  const Format* const known = FindSpelling(id.op)->FindInput(id.dtype);
  const Format& format = known != nullptr ? *known : formats::kMxfp6E2m3;
  const int64_t packed_bytes = CeilDiv(id.k * BitsOf(format.element), 8);
  const auto scales = [&](v1::Slot slot, int64_t rows) {
    const Operand stored = ScalesOf(slot, format, 1, rows, id.k);
    return Stored{slot, BytesOf(stored.type), 1, stored.rows, stored.cols};
  };
  const Stored a = {v1::SLOT_A, plain_a ? 2 : 1, 1, m, plain_a ? id.k : packed_bytes};
  const Stored b = {v1::SLOT_B, 1, 1, id.n, packed_bytes};
  const Stored out = {v1::SLOT_OUT, ElementBytes(id.out_dtype), 1, m, id.n};

  const bool needed = purpose == Purpose::kLaunch && request.has_result();
  Call& call = request.call;
  GT_RETURN_IF_ERROR(Place(a, problem.a, needed, call));
  GT_RETURN_IF_ERROR(Place(b, problem.b, needed, call));
  GT_RETURN_IF_ERROR(Place(out, problem.out, needed, call));
  GT_RETURN_IF_ERROR(plain_a ? CheckAbsent(call, v1::SLOT_A_SCALE)
                             : Place(scales(v1::SLOT_A_SCALE, m), problem.a_scale, needed, call));
  return Place(scales(v1::SLOT_B_SCALE, id.n), problem.b_scale, needed, call);
}

[[gnu::noinline]] Status PlaceShuffle(const gemmtune_problem& problem, Purpose purpose,
                                      Request& request) {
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
  GT_RETURN_IF_ERROR(Place(scores, problem.a, needed, call));
  GT_RETURN_IF_ERROR(CheckRun(v1::SLOT_OUT, GEMMTUNE_INT32, problem.n + 2, needed, call));
  GT_RETURN_IF_ERROR(CheckRun(v1::SLOT_VALID_TOKENS, GEMMTUNE_INT32, 1, /*needed=*/false, call));
  GT_RETURN_IF_ERROR(CheckRun(v1::SLOT_EXPERT_INDICES, GEMMTUNE_INT32, picks, needed, call));
  return CheckRun(v1::SLOT_TOKEN_INDICES, GEMMTUNE_INT32, picks, needed, call);
}

[[gnu::noinline]] Status PlaceSum(const gemmtune_problem& problem, Purpose purpose,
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
  ProblemKey& id = request.id;
  id.n = extent(1);
  id.k = extent(2);
  id.batches = extent(3);
  id.fifth = extent(4);
  if (sum.first_summed) id.flags |= ProblemKey::kFirstIsSummed;
  const int64_t elements = sum.Elements();
  const int64_t results = sum.Results();
  Call& call = request.call;
  call.rows = elements == 0 ? 0 : sum.extents[0];
  if (elements == 0) request.zero_bytes = results * ElementBytes(id.dtype);

  const bool needed = purpose == Purpose::kLaunch;
  GT_RETURN_IF_ERROR(CheckRun(v1::SLOT_A, id.dtype, elements, needed, call));
  return CheckRun(v1::SLOT_OUT, id.dtype, results, needed, call);
}

// The name of a field that is set, though only other operations have it. Null if there is none.
const char* ForeignField(const gemmtune_problem& problem, const Request& request) {
  const int32_t op = request.id.op;
  const auto given = [&](auto... slots) {
    return ((request.call.operands[slots].data != nullptr) || ...);
  };
  if (op != GEMMTUNE_INDEX_SHUFFLE) {
    if (op != GEMMTUNE_EXPERTS && problem.top_k != 0) return "top_k";
    if ((problem.expert_start | problem.expert_end) != 0) return "expert_start or expert_end";
    if (op != GEMMTUNE_EXPERTS &&
        given(v1::SLOT_VALID_TOKENS, v1::SLOT_EXPERT_INDICES, v1::SLOT_TOKEN_INDICES)) {
      return "valid_tokens, expert_indices or token_indices";
    }
  }
  if (op != GEMMTUNE_SUM && (problem.rank != 0 || problem.dims != 0)) return "rank or dims";
  const auto [first, second, third] = problem.widths;
  if (op != GEMMTUNE_LINEARS && (first | second | third) != 0) return "widths";
  if (op < GEMMTUNE_MX_GEMM || op > GEMMTUNE_SUM) return nullptr;
  if (given(v1::SLOT_BIAS, v1::SLOT_ROW_COUNTS)) return "bias or row_counts";
  if (op == GEMMTUNE_MX_GEMM) return nullptr;
  if (given(v1::SLOT_B, v1::SLOT_A_SCALE, v1::SLOT_B_SCALE)) {
    return "b, a_scale or b_scale";
  }
  return op == GEMMTUNE_SUM && (problem.a.row | problem.out.row) != 0 ? "a stride" : nullptr;
}

}  // namespace

[[gnu::noinline]] Status PlacePackedWeights(const ProblemKey& id, v1::Slot slot, int64_t n,
                                            int64_t k, gemmtune_strides strides, bool needed,
                                            Call& call) {
  const int64_t group_size = id.group_size == 0 ? kUsualGroupSize : id.group_size;
  const Format format = PrepackedFormat(id.weights, group_size, GEMMTUNE_BF16);
  if (!format.prepacked) return BadInput("weights is {}, which is no gemmtune_weights", id.weights);
  if (id.k == 0) return BadInput("k is 0, but quantized weights have at least one column");
  if ((strides.row | strides.batch) != 0) return BadInput("packed weights take no strides");
  const int64_t bytes = PackedLayout::Of(format, n, k, (id.flags & GEMMTUNE_ACT_ORDER) != 0).bytes;
  return Place({slot, 1, id.batches, 1, bytes}, {}, needed, call);
}

Status RefuseForeignFields(const gemmtune_problem& problem, const Request& request) {
  if (const char* const field = ForeignField(problem, request)) [[unlikely]] {
    return BadInput("{} is given, but the problem's op does not call for it", field);
  }
  return OkStatus();
}

Status PlaceOperands(const gemmtune_problem& problem, Purpose purpose, Request& request) {
  switch (request.id.op) {
    case GEMMTUNE_GEMM:
      return PlaceGemm(kPlainGemm, problem, purpose, request);
    case GEMMTUNE_MX_GEMM:
      return PlaceMxGemm(problem, purpose, request);
    case GEMMTUNE_INDEX_SHUFFLE:
      return PlaceShuffle(problem, purpose, request);
    case GEMMTUNE_SUM:
      return PlaceSum(problem, purpose, request);
    default:
      return PlaceOtherGemm(problem, purpose, request);
  }
}

}  // namespace gemmtune
