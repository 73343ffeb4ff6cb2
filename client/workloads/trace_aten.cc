// PyTorch's own GEMMs. A trace has an operator's inputs in the order of its schema.

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "client/workloads/trace_inputs.h"
#include "client/workloads/trace_operators.h"

namespace gemmtune {
namespace {

// The factors are inputs `first` and `first + 1`. A grouped GEMM may have one matrix for the first
// and a stack for the second, and then the groups share out its rows.
StatusOr<LoggedProduct> FactorsAt(const TraceEvent& event, size_t first, size_t least_rank,
                                  size_t most_rank, Tally& tally) {
  GT_ASSIGN_OR_RETURN(TracedTensor a, TracedTensor::Of(event, first, least_rank, most_rank));
  GT_ASSIGN_OR_RETURN(TracedTensor b, TracedTensor::Of(event, first + 1, least_rank, most_rank));
  if (a.type == "e2m1") a.Unpack(a.rank() - 1);
  if (b.type == "e2m1") b.Unpack(b.rank() - 2);
  const bool stacked = a.rank() < b.rank();
  const int64_t groups = b.dims.front();
  if (stacked) b.DropDims(0, 1);
  GT_ASSIGN_OR_RETURN(LoggedProduct product, ProductOfTensors(a, b));
  if (stacked) product.groups = groups;
  if (stacked) product.kind.grouping = Grouping::kContiguous;
  if (event.strides.empty()) {
    tally.Note("the trace has no strides, so its products are read as nt");
    product.b = {.transposed = true};
  }
  return product;
}

bool IsGiven(const TraceEvent& event, size_t index) { return !At(event.dims, index).empty(); }

// Adding a whole matrix is a non-zero beta, which tunes the same GEMM.
bool AddsBias(const TraceEvent& event, const LoggedProduct& product, size_t beta) {
  const std::vector<std::string>& added = At(event.dims, 0);
  const bool is_row = added.size() == 1 || (added.size() == 2 && added[0] == "1" && product.m > 1);
  double factor = 1;
  const bool ignored = absl::SimpleAtod(At(event.values, beta), &factor) && factor == 0;
  return is_row && !ignored;
}

// With `kAdds`, the first input is added to the product. The overloads with an out_dtype have one
// scalar more, right after the factors.
template <size_t kRank, bool kAdds>
Status AddPlain(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(LoggedProduct product, FactorsAt(event, kAdds, kRank, kRank, tally));
  const bool typed = At(event.types, kAdds ? 5 : 2) == "Scalar";
  if (typed) product.kind.out = ScalarTypeAt(event, kAdds + 2);
  if (event.name == "aten::_int_mm") {
    product.kind.out = "bf16";
    tally.Note("aten::_int_mm gives int32, and is read as the int8 layer in bf16 that scales it");
  } else if (product.kind.a == "int8") {
    product.kind.out = "int8";
  }
  product.bias = kAdds && kRank == 2 && AddsBias(event, product, typed ? 4 : 3);
  return tally.AddProduct(product);
}

// The inputs are x [M, K], int8 weights [N, K] and a scale for each of their rows.
Status AddInt8Weights(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const TracedTensor x, TracedTensor::Of(event, 0, 2, 2));
  GT_ASSIGN_OR_RETURN(TracedTensor w, TracedTensor::Of(event, 1, 2, 2));
  w.Transpose();
  GT_ASSIGN_OR_RETURN(const LoggedProduct product, ProductOfTensors(x, w));
  return tally.AddProduct(product);
}

// The inputs are addmm's and use_gelu. A GPU's GELU is its library's epilogue. The CPU's is the
// exact one, and a call of its own.
Status AddActivated(const TraceEvent& event, Tally& tally) {
  GT_ASSIGN_OR_RETURN(LoggedProduct product, FactorsAt(event, 1, 2, 2, tally));
  const std::string& use_gelu = At(event.values, 5);
  product.bias = AddsBias(event, product, 3);
  const bool has_beta = !product.bias && IsNonZero(At(event.values, 3));
  if (use_gelu.empty()) {
    product.kind.fused = "activation";
  } else if (event.calls_gelu && !has_beta) {
    product.kind.fused = "GELU";
    tally.Note("an aten::_addmm_activation that calls aten::gelu_ is read as the CPU's exact GELU");
  } else {
    product.kind.fused = EpilogueName(use_gelu == "True" ? "GELU" : "RELU", has_beta);
  }
  return tally.AddProduct(product);
}

// These are the places of an operator's inputs.
struct Schema {
  static constexpr size_t kLacking = SIZE_MAX;

  size_t factors = 0;
  // Each is the place of a scale tensor or, with `recipes`, of a list of ScalingTypes.
  size_t a_scales = kLacking;
  size_t b_scales = kLacking;
  bool recipes = false;
  size_t bias = kLacking;
  size_t out_dtype = kLacking;
  size_t contraction = kLacking;
  bool grouped = false;
};

// `rows` is how many scales there are if each row has one.
StatusOr<Scales> ScalesAt(const TraceEvent& event, size_t index, bool recipes, double rows) {
  if (index == Schema::kLacking) return Scales::kNotInBlocks;
  if (recipes) {
    GT_ASSIGN_OR_RETURN(const std::vector<int64_t> levels, NumbersAt(event, index));
    if (levels.empty()) return BadInput("input {}, a scaling recipe, was not recorded", index + 1);
    return ScalesOfRecipe(levels.front());
  }
  if (!IsGiven(event, index)) return Scales::kNotInBlocks;
  GT_ASSIGN_OR_RETURN(const TracedTensor scale,
                      TracedTensor::Of(event, index, 0, TracedTensor::kAnyRank));
  if (scale.type == "e8m0") return Scales::kMx;
  if (scale.type == "e4m3") return Scales::kNv;
  const int64_t count = scale.Count(0, scale.rank());
  return count == 1 || static_cast<double>(count) == rows ? Scales::kNotInBlocks
                                                          : Scales::kOtherBlocks;
}

// Whether the input has a scale for each block of `rows` by 128 in one matrix of `extent` by `k`.
bool ScalesBlocks(const TraceEvent& event, size_t index, int64_t extent, int64_t k, int64_t rows) {
  const StatusOr<TracedTensor> scale = TracedTensor::Of(event, index, 2, 2);
  return scale.ok() && scale->type == "f32" &&
         std::ranges::is_permutation(scale->dims,
                                     std::array{CeilDiv(extent, rows), CeilDiv(k, 128)});
}

Status AddBySchema(const TraceEvent& event, const Schema& schema, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const auto contraction, NumbersAt(event, schema.contraction));
  const bool splits_weights = schema.grouped && At(event.dims, schema.factors + 1).size() == 2;
  if (splits_weights || !contraction.empty()) {
    tally.LeaveOut(splits_weights ? "grouped products that share out K or N"
                                  : event.name + " with a contraction_dim");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(LoggedProduct product,
                      FactorsAt(event, schema.factors, 2, schema.grouped ? 3 : 2, tally));
  const double batch = static_cast<double>(product.batch);
  GT_ASSIGN_OR_RETURN(Scales a,
                      ScalesAt(event, schema.a_scales, schema.recipes, batch * product.m));
  GT_ASSIGN_OR_RETURN(Scales b, ScalesAt(event, schema.b_scales, schema.recipes,
                                         batch * product.groups * product.n));
  // Where K is one block, the scales of a row's blocks look like those of rows.
  if (!schema.recipes && std::max(a, b) == Scales::kOtherBlocks) {
    const bool is_usual = ScalesBlocks(event, schema.a_scales, product.m, product.k, 1) &&
                          ScalesBlocks(event, schema.b_scales, product.n, product.k, 128);
    a = is_usual ? Scales::kRowBlocks : Scales::kOtherBlocks;
    b = is_usual ? Scales::kSquareBlocks : Scales::kOtherBlocks;
  }
  ProductKind& kind = product.kind;
  if (schema.out_dtype == Schema::kLacking) {
    GT_ASSIGN_OR_RETURN(const TracedTensor added, TracedTensor::Of(event, 0, 0, 2));
    kind.out = added.type;
  } else if (kind.out = ScalarTypeAt(event, schema.out_dtype); kind.out.empty()) {
    // With None for an out_dtype, only the grouped operators widen an FP8 result.
    if (schema.out_dtype >= event.types.size() || !event.types[schema.out_dtype].empty()) {
      tally.Note("products with no recorded out_dtype are read with the operation's default");
    } else {
      kind.out = schema.grouped && schema.a_scales != Schema::kLacking ? "bf16" : kind.a;
    }
  }
  kind.a = WithScales(kind.a, a);
  kind.b = WithScales(kind.b, b);
  product.bias = IsGiven(event, schema.bias);
  return tally.AddProduct(product);
}

template <Schema kSchema>
Status AddWith(const TraceEvent& event, Tally& tally) {
  return AddBySchema(event, kSchema, tally);
}

constexpr Schema kScaled = {.a_scales = 2, .b_scales = 3, .bias = 4, .out_dtype = 6};
constexpr Schema kScaledBefore25 = {.a_scales = 4, .b_scales = 5, .bias = 2, .out_dtype = 3};
constexpr Schema kScaledV2 = {
    .a_scales = 3, .b_scales = 6, .recipes = true, .bias = 8, .out_dtype = 9, .contraction = 10};
constexpr Schema kScaledAdding = {
    .factors = 1, .a_scales = 4, .b_scales = 7, .recipes = true, .contraction = 9};
constexpr Schema kGrouped = {.bias = 3, .out_dtype = 4, .grouped = true};
constexpr Schema kScaledGrouped = {
    .a_scales = 2, .b_scales = 3, .bias = 5, .out_dtype = 7, .grouped = true};
constexpr Schema kScaledGroupedV2 = {.a_scales = 3,
                                     .b_scales = 6,
                                     .recipes = true,
                                     .bias = 9,
                                     .out_dtype = 10,
                                     .contraction = 11,
                                     .grouped = true};

Status AddScaled(const TraceEvent& event, Tally& tally) {
  return AddBySchema(event, At(event.types, 3) == "Scalar" ? kScaledBefore25 : kScaled, tally);
}

constexpr TracedOperator kAtenOperators[] = {
    {.name = "aten::mm", .add = AddPlain<2, false>, .is_generic = true},
    {.name = "aten::bmm", .add = AddPlain<3, false>, .is_generic = true},
    {.name = "aten::addmm", .add = AddPlain<2, true>, .is_generic = true},
    {.name = "aten::addmm_", .add = AddPlain<2, true>, .is_generic = true},
    {.name = "aten::baddbmm", .add = AddPlain<3, true>, .is_generic = true},
    {.name = "aten::baddbmm_", .add = AddPlain<3, true>, .is_generic = true},
    {"aten::_int_mm", AddPlain<2, false>},
    {"aten::_weight_int8pack_mm", AddInt8Weights},
    {"aten::_addmm_activation", AddActivated},
    {"aten::_scaled_mm", AddScaled},
    {"aten::_scaled_mm_v2", AddWith<kScaledV2>},
    {"aten::_scaled_addmm", AddWith<kScaledAdding>},
    {"aten::_scaled_addmm_", AddWith<kScaledAdding>},
    {"aten::_grouped_mm", AddWith<kGrouped>},
    {"aten::_scaled_grouped_mm", AddWith<kScaledGrouped>},
    {"aten::_scaled_grouped_mm_v2", AddWith<kScaledGroupedV2>},
    {.name = "aten::_weight_int4pack_mm", .cause = "int4 weights"},
    {.name = "aten::_weight_int4pack_mm_for_cpu", .cause = "int4 weights"},
    {.name = "aten::_weight_int4pack_mm_with_scales_and_zeros", .cause = "int4 weights"},
    {.name = "aten::_mixed_dtypes_linear", .cause = "integer weights"},
    {.name = "aten::_cslt_sparse_mm", .cause = "a sparse matrix"},
    {.name = "aten::_sparse_semi_structured_mm", .cause = "a sparse matrix"},
    {.name = "aten::_sparse_semi_structured_addmm", .cause = "a sparse matrix"},
    {.name = "aten::_sparse_semi_structured_linear", .cause = "a sparse matrix"},
    {.name = "aten::addmv", .cause = "a vector", .is_generic = true},
    {.name = "aten::addmv_", .cause = "a vector", .is_generic = true},
};

}  // namespace

std::span<const TracedOperator> AtenOperators() { return kAtenOperators; }

}  // namespace gemmtune
