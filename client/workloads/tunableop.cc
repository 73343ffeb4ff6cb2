// "GemmTunableOp_BFloat16_TN,tn_2304_7_768_ld_768_768_2304", and in a file of results more cells.

#include <re2/re2.h>

#include "base/text.h"
#include "client/workloads/logs.h"

namespace gemmtune {
namespace {

// Underscores part the words of a row, but a type's own name may have them too.
constexpr std::string_view kWord = "(?:c10::)?Float[48]_e[a-z0-9]+(?:_x2)?|[^_]+";

std::vector<std::string> TypeNamesIn(re2::StringPiece names) {
  static const RE2 kType(fmt::format("(?i)({})(?:_|$)", kWord));
  std::vector<std::string> types;
  for (std::string name; RE2::Consume(&names, kType, &name);) types.push_back(LoggedType(name));
  return types;
}

// The extents, and the labelled fields that follow them: "_act_GELU_bias_None".
StatusOr<Record> ParseSignature(const std::string& signature) {
  if (signature.empty()) return BadInput("no cell is a signature like tn_64_32_16_ld_16_16_64");
  static const RE2 kExtents(
      "(?i)([ntc])([ntc])_([^_]+)_([^_]+)_([^_]+)(?:_B_([^_]+))?"
      "(?:_ld_([^_]+)_([^_]+)_([^_]+))?");
  static const RE2 kField(
      fmt::format("(?i)_(compute|act|rw|ast|bst|as|bs|a|b|c|dscale|fast|bias|swz)_({})", kWord));
  constexpr const char* kNames[] = {"transA", "transB", "m",   "n",  "k",
                                    "batch",  "lda",    "ldb", "ldc"};
  std::string texts[std::size(kNames)];
  re2::StringPiece rest(signature);
  if (!RE2::Consume(&rest, kExtents, &texts[0], &texts[1], &texts[2], &texts[3], &texts[4],
                    &texts[5], &texts[6], &texts[7], &texts[8])) {
    return BadInput("the signature is {}, but must be like tn_64_32_16_ld_16_16_64",
                    Quoted(signature));
  }
  Record fields;
  for (size_t i = 0; i < std::size(kNames); ++i) fields.Set(kNames[i], texts[i]);
  for (std::string label, text; RE2::Consume(&rest, kField, &label, &text);) {
    fields.Set(label, text);
    // These two go on past an underscore: "_compute_bf16x9_r" and "_swz_1_1".
    if (KeyOf(label) == "compute" && rest.starts_with("_r")) rest.remove_prefix(2);
    if (KeyOf(label) == "swz") return fields;
  }
  if (rest.empty()) return fields;
  return BadInput("the signature ends in {}, which is damaged or of a newer PyTorch",
                  Quoted({rest.data(), rest.size()}));
}

StatusOr<Scales> ScalesIn(const Record& fields, std::string_view label) {
  GT_ASSIGN_OR_RETURN(const int64_t recipe, fields.Number(label));
  return ScalesOfRecipe(recipe);
}

// CUDA's signature names the formats, in BLAS's order. ROCm's says only whether the scales are
// those of rows, and whether they are swizzled, which only those of blocks are.
Status SetScaledFormats(const Record& fields, ProductKind& kind, Tally& tally) {
  const bool is_cuda = fields.Has("a") || fields.Has("ast");
  if (is_cuda && !fields.Has("bias")) {
    return BadInput("the signature is cut short: it has no _bias_");
  }
  if (fields.Has("a")) kind.a = LoggedType(fields.Text("a"));
  if (fields.Has("b")) kind.b = LoggedType(fields.Text("b"));
  if (fields.Has("c")) kind.out = LoggedType(fields.Text("c"));
  Scales a = Scales::kNotInBlocks, b = a;
  if (is_cuda) {
    GT_ASSIGN_OR_RETURN(a, ScalesIn(fields, "ast"));
    GT_ASSIGN_OR_RETURN(b, ScalesIn(fields, "bst"));
  } else if (fields.Text("swz").starts_with('4')) {
    a = b = Scales::kOtherBlocks;  // Both MX and NVFP4 scales may have this swizzle.
  } else if (fields.Has("swz") || kind.a == "e2m1") {
    a = b = Scales::kMx;
  } else if (fields.Text("rw") == "0") {
    tally.Note(
        "ROCm's rows with _rw_0 are read as scaled by tensor, though MXFP8 has the same key");
  }
  kind.a = WithScales(kind.a, a);
  kind.b = WithScales(kind.b, b);
  if (fields.Text("dscale", "0") != "0") kind.fused = "output scale";
  return OkStatus();
}

StatusOr<LoggedProduct> CallOf(const Record& fields) {
  LoggedProduct call;
  call.a.transposed = KeyOf(fields.Text("transA")) != "n";
  call.b.transposed = KeyOf(fields.Text("transB")) != "n";
  GT_ASSIGN_OR_RETURN(call.m, fields.Number("m"));
  GT_ASSIGN_OR_RETURN(call.n, fields.Number("n"));
  GT_ASSIGN_OR_RETURN(call.k, fields.Number("k"));
  GT_ASSIGN_OR_RETURN(call.batch, fields.Number("batch", 1));
  GT_ASSIGN_OR_RETURN(call.a.pitch, fields.Number("lda", 0));
  GT_ASSIGN_OR_RETURN(call.b.pitch, fields.Number("ldb", 0));
  GT_ASSIGN_OR_RETURN(call.out.pitch, fields.Number("ldc", 0));
  return call;
}

Status AddRow(const std::string& name, const std::string& suffix, const std::string& signature,
              Tally& tally) {
  const std::string key = KeyOf(name);
  const bool scaled = key == "scaledgemm";
  if (!scaled && key != "gemm" && key != "gemmandbias" && key != "gemmstridedbatched") {
    tally.LeaveOut(name + "TunableOp");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(const Record fields, ParseSignature(signature));
  // PyTorch writes such a row beside that of the shape which it tuned.
  if (signature.find("_*") != std::string::npos) {
    tally.LeaveOut("TunableOp rows with * for an extent");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(LoggedProduct call, CallOf(fields));
  const size_t last = suffix.rfind('_');
  if (last == std::string::npos || KeyOf(suffix.substr(last)) != KeyOf(signature.substr(0, 2))) {
    return BadInput(
        "the operator ends in {}, but must end in a type and its signature's layout, {}",
        Quoted(suffix), signature.substr(0, 2));
  }
  const std::vector<std::string> types = TypeNamesIn(suffix.substr(0, last));
  if (types.size() == 1) {
    call.kind = {types[0], types[0]};
  } else if (types.size() == 3) {
    call.kind = {types[1], types[0], types[2]};  // The operator's name has PyTorch's order.
  } else {
    return BadInput("the operator ends in {}, but must name one type or three", Quoted(suffix));
  }
  if (scaled) GT_RETURN_IF_ERROR(SetScaledFormats(fields, call.kind, tally));
  const std::string_view bias = fields.Text("bias");
  if (!bias.empty() && KeyOf(bias) != "none" && !FindType(bias).has_value()) {
    return BadInput("the bias is {}, but must be a type or None", Quoted(bias));
  }
  call.bias = bias.empty() ? key == "gemmandbias" : KeyOf(bias) != "none";
  // Without a bias, GemmAndBias adds a whole matrix.
  if (fields.Has("act")) call.kind.fused = EpilogueName(fields.Text("act"), !call.bias);
  return tally.AddProduct(FromColumnMajor(call));
}

}  // namespace

std::optional<Status> ReadTunableOpLine(std::string_view line, Tally& tally) {
  static const RE2 kValidator(R"((?i)^["\s]*Validator["\s]*[,;\t])");
  // Each must be a whole cell, which a mention in a message is not.
  static const RE2 kOperator(R"((?i)(?:^|[\s"\]:,;|])([a-z]+)TunableOp_([\w:<>]+))"
                             R"((?:["\s]*(?:[,;\t|]|$)|["\s]+[ntc]{2}_))");
  static const RE2 kSignature(R"((?i)(?:^|[\s",;|])([ntc]{2}_[^\s",;|]*))");
  static const RE2 kEither(R"((?i)TunableOp_|(?:^|[,;\t|])["\s]*[ntc]{2}_\d+_\d+_\w+_ld_)");
  if (RE2::PartialMatch(line, kValidator)) return OkStatus();
  if (!RE2::PartialMatch(line, kEither)) return std::nullopt;
  std::string kind, suffix, signature;
  const bool has_signature = RE2::PartialMatch(line, kSignature, &signature);
  if (RE2::PartialMatch(line, kOperator, &kind, &suffix)) {
    return AddRow(kind, suffix, signature, tally);
  }
  if (!has_signature) return std::nullopt;
  return BadInput("{} has no operator such as GemmTunableOp_BFloat16_TN in a cell of its own",
                  Quoted(signature));
}

}  // namespace gemmtune
