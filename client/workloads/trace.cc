#include "client/workloads/trace.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "client/workloads/values.h"

namespace gemmtune {
namespace {

enum class Kind { kPlain, kAdding, kScaled, kLeftOut };

struct Operator {
  std::string_view name;
  Kind kind;
  size_t rank = 2;
};

constexpr std::string_view kNamespace = "aten::";
constexpr Operator kOperators[] = {
    {"mm", Kind::kPlain},
    {"_int_mm", Kind::kPlain},
    {"bmm", Kind::kPlain, 3},
    {"addmm", Kind::kAdding},
    {"addmm_", Kind::kAdding},
    {"_addmm_activation", Kind::kAdding},
    {"baddbmm", Kind::kAdding, 3},
    {"baddbmm_", Kind::kAdding, 3},
    {"_scaled_mm", Kind::kScaled},
    {"_scaled_mm_v2", Kind::kLeftOut},
    {"_grouped_mm", Kind::kLeftOut},
    {"_scaled_grouped_mm", Kind::kLeftOut},
    {"_scaled_grouped_mm_v2", Kind::kLeftOut},
    {"_weight_int4pack_mm", Kind::kLeftOut},
    {"_weight_int8pack_mm", Kind::kLeftOut},
    {"_cslt_sparse_mm", Kind::kLeftOut},
    {"addmv_", Kind::kLeftOut},
    {"addmv", Kind::kLeftOut},
};

const Operator* FindOperator(std::string_view name) {
  if (!name.starts_with(kNamespace)) return nullptr;
  const auto* found =
      std::ranges::find(kOperators, name.substr(kNamespace.size()), &Operator::name);
  return found == std::end(kOperators) ? nullptr : found;
}

template <typename T>
const T& At(const std::vector<T>& inputs, size_t index) {
  static const T kAbsent;
  return index < inputs.size() ? inputs[index] : kAbsent;
}

StatusOr<std::vector<int64_t>> Numbers(std::string_view name,
                                       const std::vector<std::string>& texts) {
  std::vector<int64_t> numbers;
  for (const std::string& text : texts) {
    GT_ASSIGN_OR_RETURN(numbers.emplace_back(), ParseNumber(name, text));
  }
  return numbers;
}

struct TracedFactor {
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t cols = 0;
  std::string type;
  LoggedProduct::Matrix storage;
};

// An extent of 1 fits both layouts, and then it is a linear layer's.
StatusOr<TracedFactor> TracedFactorOf(const TraceEvent& event, size_t index, size_t rank,
                                      bool is_weight) {
  GT_ASSIGN_OR_RETURN(const auto dims, Numbers("an extent", At(event.dims, index)));
  GT_ASSIGN_OR_RETURN(const auto strides, Numbers("a stride", At(event.strides, index)));
  if (dims.size() != rank || (!strides.empty() && strides.size() != rank)) {
    return BadInput("input {} has {} extents and {} strides, but must have {}", index + 1,
                    dims.size(), strides.size(), rank);
  }
  if (At(event.types, index).empty()) return BadInput("input {} has no type", index + 1);
  TracedFactor factor = {.batch = rank == 3 ? dims[0] : 1,
                         .rows = dims[rank - 2],
                         .cols = dims[rank - 1],
                         .type = LoggedType(event.types[index]),
                         .storage = {.transposed = is_weight}};
  if (strides.empty()) return factor;
  const int64_t down = strides[rank - 2];
  const int64_t across = strides[rank - 1];
  const bool by_rows = across == 1 && (factor.rows == 1 || down >= factor.cols);
  const bool by_columns = down == 1 && (factor.cols == 1 || across >= factor.rows);
  // PyTorch makes a row-major copy of what is neither.
  factor.storage.transposed = by_columns && (is_weight || !by_rows);
  if (by_rows || by_columns) factor.storage.pitch = factor.storage.transposed ? across : down;
  return factor;
}

// Reads an argument that is a c10::ScalarType. The result is empty if the trace lacks its value.
std::string ScalarTypeAt(const TraceEvent& event, size_t index) {
  static const std::map<std::string, std::string> kTypes = {
      {"", ""},       {"5", "f16"},   {"6", "f32"},   {"15", "bf16"},
      {"23", "e5m2"}, {"24", "e4m3"}, {"25", "e5m2"}, {"26", "e4m3"}};
  const std::string& value = At(event.values, index);
  const auto found = kTypes.find(value);
  return found == kTypes.end() ? LoggedType(value) : found->second;
}

// Adding a whole matrix is a non-zero beta, which tunes the same GEMM.
bool AddsBias(const TraceEvent& event, const LoggedProduct& product, size_t beta) {
  const std::vector<std::string>& added = At(event.dims, 0);
  const bool is_row = added.size() == 1 || (added.size() == 2 && added[0] == "1" && product.m > 1);
  double factor = 1;
  const bool ignored = absl::SimpleAtod(At(event.values, beta), &factor) && factor == 0;
  return is_row && !ignored;
}

Status AddScaled(const TraceEvent& event, LoggedProduct product, Tally& tally) {
  // Before PyTorch 2.5, the bias and the type came before the scales.
  const bool scales_first = At(event.types, 3) != "Scalar";
  const std::vector<std::string>& scales = At(event.dims, scales_first ? 2 : 4);
  const std::string& scale_type = At(event.types, scales_first ? 2 : 4);
  if ((scales.size() == 2 && scales[0] != "1" && scales[1] != "1") ||
      scale_type.find("Float8") != std::string::npos) {
    tally.LeaveOut(fmt::format("block-scaled {} products", product.kind.a));
    return OkStatus();
  }
  product.bias = !At(event.dims, scales_first ? 4 : 2).empty();
  product.kind.out = ScalarTypeAt(event, scales_first ? 6 : 3);
  if (product.kind.out.empty()) tally.Note("FP8 products with no recorded out_dtype give bf16");
  return tally.AddProduct(product);
}

Status AddEvent(const TraceEvent& event, const Operator& op, Tally& tally) {
  const size_t first = op.kind == Kind::kAdding ? 1 : 0;
  GT_ASSIGN_OR_RETURN(const TracedFactor a,
                      TracedFactorOf(event, first, op.rank, /*is_weight=*/false));
  GT_ASSIGN_OR_RETURN(const TracedFactor b,
                      TracedFactorOf(event, first + 1, op.rank, /*is_weight=*/true));
  if (a.cols != b.rows || a.batch != b.batch) {
    return BadInput("[{}] cannot be multiplied by [{}]", fmt::join(event.dims[first], ", "),
                    fmt::join(event.dims[first + 1], ", "));
  }
  if (event.strides.empty()) tally.Note("the trace has no strides, so its products are read as nt");
  LoggedProduct product = {.m = a.rows,
                           .n = b.cols,
                           .k = a.cols,
                           .batch = a.batch,
                           .a = a.storage,
                           .b = b.storage,
                           .kind = {a.type, b.type}};
  if (op.kind == Kind::kScaled) return AddScaled(event, product, tally);

  // The overloads with an out_dtype have one scalar more, right after the factors.
  const bool activates = op.name == "_addmm_activation";
  const bool typed = !activates && At(event.types, op.kind == Kind::kAdding ? 5 : 2) == "Scalar";
  if (typed) product.kind.out = ScalarTypeAt(event, first + 2);
  if (activates) product.kind.fused = At(event.values, 5) == "True" ? "GELU" : "RELU";
  product.bias =
      op.kind == Kind::kAdding && op.rank == 2 && AddsBias(event, product, typed ? 4 : 3);
  return tally.AddProduct(product);
}

// Under autocast, and for a tensor subclass, an operator calls itself with what really runs.
bool Encloses(const TraceEvent& outer, const TraceEvent& inner) {
  double outer_start = 0, outer_duration = 0, inner_start = 0, inner_duration = 0;
  return outer.name == inner.name && absl::SimpleAtod(outer.start, &outer_start) &&
         absl::SimpleAtod(outer.duration, &outer_duration) &&
         absl::SimpleAtod(inner.start, &inner_start) &&
         absl::SimpleAtod(inner.duration, &inner_duration) && inner_start > outer_start &&
         inner_start + inner_duration < outer_start + outer_duration;
}

}  // namespace

bool TraceReader::IsProduct(std::string_view name) { return FindOperator(name) != nullptr; }

void TraceReader::Add(const TraceEvent& event) {
  // Flows and the ends of spans repeat their operator's name.
  if (!event.phase.empty() && event.phase != "X" && event.phase != "B") return;
  constexpr size_t kMostThreads = 1024;
  if (last_.size() == kMostThreads) Finish();
  const auto [entry, is_first] = last_.try_emplace({event.process, event.thread}, event);
  if (is_first) return;
  if (!Encloses(entry->second, event)) Count(entry->second);
  entry->second = event;
}

void TraceReader::Finish() {
  for (const auto& [thread, event] : last_) Count(event);
  last_.clear();
}

void TraceReader::Count(const TraceEvent& event) {
  const Operator& op = *FindOperator(event.name);
  if (op.kind == Kind::kLeftOut) {
    tally_.LeaveOut(event.name);
  } else if (!event.dims.empty()) {
    tally_.Check(event.line, Annotate(AddEvent(event, op, tally_), event.name));
  } else if (!std::exchange(lacked_shapes_, true)) {
    tally_.Check(event.line,
                 BadInput("{} has no Input Dims; profile with record_shapes=True", event.name));
  }
}

}  // namespace gemmtune
