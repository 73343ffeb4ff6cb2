#include "client/workloads/table.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "client/workloads/logs.h"
#include "client/workloads/values.h"
#include "ops/names.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using google::protobuf::FieldDescriptor;

constexpr size_t kMostColumns = 1000;

// Other tools' names for our columns.
std::string ColumnKey(std::string_view title) {
  static const std::map<std::string, std::string> kAliases = {{"b", "batch"},
                                                              {"batchcount", "batch"},
                                                              {"calls", "count"},
                                                              {"callcount", "count"},
                                                              {"datatype", "dtype"},
                                                              {"precision", "dtype"},
                                                              {"indtype", "dtype"},
                                                              {"inputdtype", "dtype"},
                                                              {"outputdtype", "outdtype"},
                                                              {"operation", "op"},
                                                              {"qdtypew", "btype"},
                                                              {"qdtypea", "atype"},
                                                              {"biasvector", "bias"},
                                                              {"hasbias", "bias"},
                                                              {"mxnxk", "shape"},
                                                              {"reducedim", "dims"},
                                                              {"inputtype", "dtype"},
                                                              {"outputtype", "outdtype"},
                                                              {"activationtype", "activation"}};
  // This matches the decoration in "[0]:transA", "M (tokens)" and "K # the depth".
  static const RE2 kDecoration(R"(^\[\d+\]:|\s\(.*\)$|\s#.*)");
  std::string bare(title);
  RE2::GlobalReplace(&bare, kDecoration, "");
  const std::string key = KeyOf(bare);
  const auto alias = kAliases.find(key);
  return alias == kAliases.end() ? key : alias->second;
}

std::set<std::string> KeysThatAreRead() {
  std::set<std::string> keys = {"m", "n", "k", "count", "atype", "btype"};
  const google::protobuf::Descriptor& problem = *v1::Problem::descriptor();
  for (int i = 0; i < problem.field_count(); ++i) keys.insert(KeyOf(problem.field(i)->name()));
  return keys;
}

bool IsRead(const std::string& key) {
  static const std::set<std::string> kKeys = KeysThatAreRead();
  return kKeys.contains(key);
}

Status SetShape(const Record& row, v1::Problem& problem) {
  if (row.Has("shape")) GT_RETURN_IF_ERROR(SetField(problem, "shape", row.Text("shape")));
  if (row.Has("shape") && !row.Has("m") && !row.Has("n") && !row.Has("k")) return OkStatus();
  std::vector<int64_t> extents;
  for (const char* name : {"M", "N", "K"}) {
    GT_ASSIGN_OR_RETURN(extents.emplace_back(), row.Number(name));
  }
  if (row.Has("shape") && !std::ranges::equal(extents, problem.shape())) {
    return BadInput("shape is {}, but M, N and K are {}", Quoted(row.Text("shape")),
                    fmt::join(extents, "x"));
  }
  problem.mutable_shape()->Assign(extents.begin(), extents.end());
  return OkStatus();
}

// The cell as SetField spells it.
StatusOr<std::string> PlainText(const Record& row, const FieldDescriptor& field) {
  if (field.type() == FieldDescriptor::TYPE_BOOL) {
    GT_ASSIGN_OR_RETURN(const bool flag, row.Flag(field.name()));
    return flag ? "1" : "0";
  }
  if (field.type() == FieldDescriptor::TYPE_INT64 && !field.is_repeated()) {
    GT_ASSIGN_OR_RETURN(const int64_t number, row.Number(field.name()));
    return std::to_string(number);
  }
  std::string text(row.Text(field.name()));
  static const RE2 kPointZero(R"((\d)\.0+\b)");
  if (field.is_repeated()) RE2::GlobalReplace(&text, kPointZero, "\\1");
  return text;
}

bool HasGate(const v1::Problem& problem) {
  return problem.op() == v1::OPERATION_GATED || problem.op() == v1::OPERATION_EXPERTS;
}

// The row names its operation, so one that cannot compute the row makes it a bad one.
Status AddOperation(v1::Problem problem, const ProductKind& kind, int64_t count, Tally& tally) {
  if (HasGate(problem)) problem.set_activation(ActivationNamed(kind.fused));
  if (!kind.fused.empty() && problem.activation() == v1::ACTIVATION_UNSPECIFIED) {
    tally.LeaveOut(fmt::format("{} with a fused {}", NameOf(problem.op()), kind.fused), count);
    return OkStatus();
  }
  if (kind.a != kind.b && (kind.a != "bf16" || !problem.weight_only())) {
    return BadInput("a_type is {} and b_type is {}, but {} takes one type", kind.a, kind.b,
                    NameOf(problem.op()));
  }
  if (!kind.b.empty()) GT_RETURN_IF_ERROR(SetField(problem, "dtype", kind.b));
  if (!kind.out.empty()) GT_RETURN_IF_ERROR(SetField(problem, "out_dtype", kind.out));
  // A sheet of several operations fills these in for all of them.
  if (problem.batch() == 1) problem.clear_batch();
  if (problem.layout() == v1::LAYOUT_NT) problem.clear_layout();
  return tally.Add(problem, count);
}

}  // namespace

Header::Header(const Cells& titles, char separator, std::string_view file_name)
    : separator_(separator), types_(file_name) {
  for (const std::string& title : titles) {
    const Column& column = columns_.emplace_back(Column{title, ColumnKey(title)});
    if (!IsRead(column.key)) types_.AddUnread(title, column.key);
  }
  is_blas_ = Has("transa") && Has("transb");
  const google::protobuf::Descriptor& problem = *v1::Problem::descriptor();
  for (int i = 0; i < problem.field_count(); ++i) {
    const std::string& name = problem.field(i)->name();
    const bool is_of_kind = name == "dtype" || name == "out_dtype" || name == "activation";
    if (name != "shape" && !is_of_kind && Has(KeyOf(name))) fields_.push_back(problem.field(i));
  }
}

Status Header::AddRowMajor(const Record& row, Tally& tally) const {
  v1::Problem problem;
  GT_RETURN_IF_ERROR(SetShape(row, problem));
  for (const FieldDescriptor* field : fields_) {
    if (!row.Has(field->name())) continue;
    GT_ASSIGN_OR_RETURN(const std::string text, PlainText(row, *field));
    GT_RETURN_IF_ERROR(SetField(problem, field->name(), text));
  }
  GT_ASSIGN_OR_RETURN(ProductKind kind, TypeColumns::Stated(row));
  GT_ASSIGN_OR_RETURN(const int64_t count, row.Number("count", 1));
  if (count == 0) return BadInput("count is 0, but must be at least 1");
  if (HasGate(problem) && row.Has("activation") && kind.fused.empty()) {
    return BadInput("the activation is {}, but a gate needs one; an empty cell is silu",
                    Quoted(row.Text("activation")));
  }
  if (problem.op() != v1::OPERATION_UNSPECIFIED && problem.op() != v1::OPERATION_GEMM) {
    return AddOperation(std::move(problem), kind, count, tally);
  }
  if (kind.a.empty() && problem.weights() == v1::WEIGHT_FORMAT_F16) kind.a = kind.b = "f16";
  GT_RETURN_IF_ERROR(types_.Complete(row, kind, tally));
  if (kind.a.empty() && !Has("dtype") && !Has("op")) tally.Note(kUntypedNote);
  return tally.AddProduct(std::move(problem), std::move(kind), count);
}

Status Header::AddColumnMajor(Record row, Tally& tally) const {
  if (!row.Has("a_type") && !row.Has("b_type") && !row.Has("c_type") && !row.Has("dtype")) {
    GT_RETURN_IF_ERROR(types_.CheckHints(row, {}));
    tally.Note(kUntypedNote);
  }
  row.Set("batch_count", std::string(row.Text("batch")));
  row.Set("bias_vector", std::string(row.Text("bias")));
  row.Set("call_count", std::string(row.Text("count")));
  if (row.Has("out_dtype")) {
    row.Set("a_type", std::string(row.Text("a_type", row.Text("dtype", "bf16"))));
    row.Set("d_type", std::string(row.Text("out_dtype")));
  }
  if (!row.Has("lda")) {
    tally.Note("a table with transA and transB is column-major, as BLAS is: its m is our N");
  }
  return AddHipblasLtCall(row, tally);
}

std::optional<Header> Header::Parse(std::string_view line, std::string_view file_name) {
  static const RE2 kMayBeOne(R"((?i)shape|\bk\b|mxnxk)");
  if (!RE2::PartialMatch(line, kMayBeOne)) return std::nullopt;
  for (const char separator : kSeparators) {
    const std::optional<Cells> titles = SplitCells(line, separator);
    if (!titles.has_value() || titles->size() > kMostColumns) continue;
    // Split at spaces, "M, N, K" would pass too, and "M,N K" with it.
    if (separator == ' ' && line.find_first_of(",;|") != std::string_view::npos) continue;
    if (titles->size() == 1 && !absl::ascii_isalpha(titles->front().c_str()[0])) continue;
    if (titles->size() == 1 && line.find_first_of(";\t|") != std::string_view::npos) continue;
    Header header(*titles, separator, file_name);
    if (header.Has("shape") || (header.Has("m") && header.Has("n") && header.Has("k")))
      return header;
  }
  return std::nullopt;
}

bool Header::Has(std::string_view key) const {
  return std::ranges::count(columns_, key, &Column::key) > 0;
}

bool Header::IsRow(const Cells& cells) const {
  const auto first = std::ranges::find_if_not(cells, &std::string::empty);
  if (first == cells.end() || KeyOf(*first) == "total" || KeyOf(*first) == "totals") return false;
  return !IsBlas() || !Has("lda") || cells.size() > columns_.size() / 2 ||
         (cells.size() > 1 && first->size() == 1);
}

Status Header::CheckWidth(const Cells& cells, Tally& tally) const {
  const size_t shared = std::min(cells.size(), columns_.size());
  const bool too_long = !std::all_of(cells.begin() + shared, cells.end(),
                                     [](const std::string& cell) { return cell.empty(); });
  const bool too_short = std::any_of(columns_.begin() + shared, columns_.end(),
                                     [](const Column& column) { return !column.title.empty(); });
  // "16,4,096,4096" must not pass for a row of "M,N,K,", and runs of spaces hide which cell is
  // gone.
  const bool spills = shared > 0 && shared == columns_.size() && columns_.back().title.empty() &&
                      !cells[shared - 1].empty() && absl::ascii_isdigit(cells[shared - 1][0]);
  if (too_long || spills || (too_short && (IsBlas() || separator_ == ' '))) {
    return BadInput("the row has {} cells, but the header names {}", cells.size(),
                    columns_.size() - std::ranges::count(columns_, "", &Column::title));
  }
  if (too_short) tally.Note("rows that are shorter than the header take defaults for the rest");
  return OkStatus();
}

Status Header::AddRow(const Cells& cells, Tally& tally) const {
  GT_RETURN_IF_ERROR(CheckWidth(cells, tally));
  Record row(separator_ == ';' ? Marks::kEither : Marks::kDecimalPoint);
  for (size_t i = 0; i < std::min(cells.size(), columns_.size()); ++i) {
    const Column& column = columns_[i];
    if (cells[i].empty()) continue;
    if (IsRead(column.key) && row.Text(column.key, cells[i]) != cells[i]) {
      return BadInput("{} is {}, but an earlier column gives it as {}", Printable(column.title, 40),
                      Quoted(cells[i]), Quoted(row.Text(column.key)));
    }
    row.Set(column.key, cells[i]);
  }
  if (!Has("m") && !row.Has("shape")) return BadInput("shape is missing");
  if (IsBlas()) return AddColumnMajor(std::move(row), tally);
  return AddRowMajor(row, tally);
}

std::vector<std::string> Header::UnreadColumns() const {
  std::vector<std::string> titles;
  for (const Column& column : columns_) {
    const bool read = IsRead(column.key) || (IsBlas() && column.key.starts_with("trans"));
    if (!read && !column.title.empty()) titles.push_back(Quoted(column.title));
  }
  // What else hipBLASLt prints is of no concern to anyone.
  if (IsBlas() && Has("lda")) titles.clear();
  return titles;
}

}  // namespace gemmtune
