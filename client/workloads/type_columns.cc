#include "client/workloads/type_columns.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"

namespace gemmtune {
namespace {

// Empty if the cell is.
StatusOr<std::string> TypeIn(const Record& row, std::string_view name) {
  const std::string_view text = row.Text(name);
  if (text.empty()) return "";
  if (std::optional<std::string> type = FindType(text)) return *std::move(type);
  return BadInput("{} is {}, which is not a type such as bf16, f16, f32 or e4m3", name,
                  Quoted(text));
}

}  // namespace

TypeColumns::TypeColumns(std::string_view file_name)
    : file_name_(file_name), file_format_(FormatInName(file_name_)) {}

// In "a8w8", the numbers are the bits of the activations and of the weights.
std::optional<TypeColumns::NamedFormat> TypeColumns::FormatInName(const std::string& name) {
  struct AiterName {
    RE2 pattern;
    NamedFormat format;
  };
  static const AiterName kAiterNames[] = {
      {"(a4w4|f4gemm).*nvfp4", {"e2m1", Scales::kNv}},
      {"a4w4.*(scale|gemm)|f4gemm", {"e2m1", Scales::kMx}},
      {"a6w6.*(scale|gemm)", {"e2m3", Scales::kMx}},
      {"a8w8.*mxfp8", {"e4m3", Scales::kMx}},
      {"(a8w8|fp8gemm).*mxscale", {"e4m3", Scales::kOtherBlocks}},
      {"(a8w8|fp8gemm).*blockscale", {"e4m3", Scales::kSquareBlocks}},
      {"asm_a8w8|i8gemm", {"int8"}},
      {"(^| )bf16_((un)?tuned|batched)|a16w16", {"bf16"}},
  };
  static const RE2 kBits(R"((?:^|[^a-z\d])(a(?:4|6|8|16)w[468]|w[468]a(?:4|6|8|16))(?:\D|$))");
  const std::string lower = absl::AsciiStrToLower(name);
  for (const auto& [pattern, format] : kAiterNames) {
    if (RE2::PartialMatch(lower, pattern)) return format;
  }
  NamedFormat bits;
  return RE2::PartialMatch(lower, kBits, &bits.element) ? std::optional(bits) : std::nullopt;
}

void TypeColumns::AddUnread(const std::string& title, const std::string& key) {
  static const RE2 kNotOfInputs("acc|comput|bias");
  static const RE2 kFormat(
      "(a|b|c|w|x|in|input|act|activation|weights?)(d?type|format|fmt|bits)|weights|"
      "q(d?type)|quant(iz.*|type|mode|method|dtype|algo)?|blockscale.*|scale(block|mode).*");
  static const RE2 kType(".*(dtype|precision).*|scale[ab]+|bits|(is|use)?(fp|int)[468]");
  static const RE2 kLibrary("kernelid|cunum|splitk|rocblas.*");
  if (key.empty() || RE2::PartialMatch(key, kNotOfInputs)) return;
  unread_.push_back({title, key,
                     RE2::FullMatch(key, kFormat)    ? Hint::kFormat
                     : RE2::FullMatch(key, kType)    ? Hint::kType
                     : RE2::FullMatch(key, kLibrary) ? Hint::kLibrary
                                                     : Hint::kByValue});
}

StatusOr<ProductKind> TypeColumns::Stated(const Record& row) {
  const std::string_view activation = row.Text("activation");
  if (!activation.empty() && FindType(activation).has_value()) {
    return BadInput("the activation is {}, which is a type; name that column a_type",
                    Quoted(activation));
  }
  ProductKind kind{.fused = FusedName(activation)};
  GT_ASSIGN_OR_RETURN(const std::string both, TypeIn(row, "dtype"));
  GT_ASSIGN_OR_RETURN(kind.a, TypeIn(row, "a_type"));
  GT_ASSIGN_OR_RETURN(kind.b, TypeIn(row, "b_type"));
  GT_ASSIGN_OR_RETURN(kind.out, TypeIn(row, "out_dtype"));
  // Beside the types of quantized inputs, AITER's `dtype` is the result's.
  std::string& rest = kind.a.empty() && kind.b.empty() ? kind.a : kind.out;
  if (rest.empty()) rest = both;
  if (kind.a.empty()) kind.a = kind.b;
  if (kind.b.empty()) kind.b = kind.a;
  return kind;
}

Status TypeColumns::Complete(const Record& row, ProductKind& kind, Tally& tally) const {
  const std::string_view kernel = row.Text("kernelName");
  const std::optional<NamedFormat> named =
      kernel.empty() ? file_format_ : FormatInName(fmt::format("{} {}", file_name_, kernel));
  // A name adds its scales to the row's own type. It gives way to any other type, and to an `op`.
  const bool fits =
      named.has_value() && (kind.a.empty() || (kind.a == named->element && kind.b == kind.a));
  if (fits && !row.Has("op")) {
    const std::string format = WithScales(named->element, named->scales);
    if (format != kind.a && format != "bf16") {
      tally.Note(
          fmt::format("rows are read as {}, as the name of their file or kernel says", format));
    }
    kind.a = kind.b = format;
    // Tokens have no blocks of rows.
    if (named->scales == Scales::kSquareBlocks) kind.a = WithScales("e4m3", Scales::kRowBlocks);
    if (kind.out.empty()) kind.out = "bf16";
  }
  return CheckHints(row, kind);
}

bool TypeColumns::Suggests(const Unread& column, const Record& row, const ProductKind& kind) {
  if (column.hint != Hint::kFormat && !kind.a.empty()) return false;
  const std::string_view cell = row.Text(column.key);
  // Anyone's table may have a split, but beside a type for the result alone it is AITER's.
  if (column.hint == Hint::kLibrary) return column.key != "splitk" || row.Has("out_dtype");
  const std::optional<std::string> type = FindType(cell);
  const bool agrees = kind.a.empty() ? type == "bf16" : type == kind.a || type == kind.b;
  if (agrees || (column.key == "ctype" && type == kind.out)) return false;
  if (column.hint != Hint::kByValue) return !IsOff(cell);
  // "long" and "single" are types, but more likely labels.
  return type.has_value() && (std::ranges::any_of(cell, absl::ascii_isdigit) ||
                              column.key.find("type") != std::string::npos);
}

Status TypeColumns::CheckHints(const Record& row, const ProductKind& kind) const {
  for (const Unread& column : unread_) {
    if (!Suggests(column, row, kind)) continue;
    if (column.hint == Hint::kLibrary) {
      return BadInput(
          "the row has no type, and {} marks a table of AITER's or rocBLAS's, which need not be "
          "bf16; add a dtype column",
          Printable(column.title, 40));
    }
    return BadInput("{} is {}, which suggests that the inputs are not {}, but is not read; {}",
                    Printable(column.title, 40), Quoted(row.Text(column.key)),
                    kind.a.empty() ? "bf16" : kind.a,
                    column.hint == Hint::kFormat
                        ? "put the types in dtype, or in a_type and b_type, and remove this column"
                        : "add a dtype column");
  }
  return OkStatus();
}

}  // namespace gemmtune
