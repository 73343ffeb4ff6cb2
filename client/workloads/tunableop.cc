// "GemmTunableOp_BFloat16_TN,tn_2304_7_768_ld_768_768_2304", and in a file of results more cells.

#include <re2/re2.h>

#include "base/text.h"
#include "client/workloads/logs.h"

namespace gemmtune {
namespace {

// A type's own name may have underscores in it.
std::vector<std::string> TypeNamesIn(re2::StringPiece names) {
  static const RE2 kType(R"((?i)((?:c10::)?Float[48]_e\w+?(?:_x2)?|[^_]+)(?:_|$))");
  std::vector<std::string> types;
  for (std::string name; RE2::Consume(&names, kType, &name);) types.push_back(LoggedType(name));
  return types;
}

StatusOr<LoggedProduct> ParseSignature(const std::string& signature) {
  if (signature.empty()) return BadInput("no cell is a signature like tn_64_32_16_ld_16_16_64");
  static const RE2 kSignature(
      "(?i)([ntc])([ntc])_([^_]+)_([^_]+)_([^_]+)(?:_B_([^_]+))?"
      "(?:_ld_([^_]+)_([^_]+)_([^_]+))?(?:_rw_[01])?(?:_bias_(\\w+))?");
  std::string a, b, m, n, k, batch, lda, ldb, ldc, bias;
  if (!RE2::FullMatch(signature, kSignature, &a, &b, &m, &n, &k, &batch, &lda, &ldb, &ldc, &bias)) {
    return BadInput("the signature is {}, but must be like tn_64_32_16_ld_16_16_64",
                    Quoted(signature));
  }
  const auto number = [](const char* name, const std::string& text, int64_t otherwise) {
    return text.empty() ? otherwise : ParseNumber(name, text);
  };
  LoggedProduct call;
  call.a.transposed = KeyOf(a) != "n";
  call.b.transposed = KeyOf(b) != "n";
  GT_ASSIGN_OR_RETURN(call.m, ParseNumber("m", m));
  GT_ASSIGN_OR_RETURN(call.n, ParseNumber("n", n));
  GT_ASSIGN_OR_RETURN(call.k, ParseNumber("k", k));
  GT_ASSIGN_OR_RETURN(call.batch, number("the batch", batch, 1));
  GT_ASSIGN_OR_RETURN(call.a.pitch, number("lda", lda, 0));
  GT_ASSIGN_OR_RETURN(call.b.pitch, number("ldb", ldb, 0));
  GT_ASSIGN_OR_RETURN(call.out.pitch, number("ldc", ldc, 0));
  call.bias = !bias.empty() && KeyOf(bias) != "none";
  return call;
}

Status AddRow(const std::string& kind, const std::string& suffix, const std::string& signature,
              Tally& tally) {
  const std::string key = KeyOf(kind);
  const bool scaled = key == "scaledgemm";
  if (!scaled && key != "gemm" && key != "gemmandbias" && key != "gemmstridedbatched") {
    tally.LeaveOut(kind + "TunableOp");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(LoggedProduct call, ParseSignature(signature));
  const size_t last = suffix.rfind('_');
  if (last == std::string::npos || KeyOf(suffix.substr(last)) != KeyOf(signature.substr(0, 2))) {
    return BadInput(
        "the operator ends in {}, but must end in a type and its signature's layout, {}",
        Quoted(suffix), signature.substr(0, 2));
  }
  const std::vector<std::string> types = TypeNamesIn(suffix.substr(0, last));
  if (types.size() == 1) {
    call.types.a = types[0];
  } else if (types.size() == 3) {
    call.types = {types[0], types[1], types[2]};
  } else {
    return BadInput("the operator ends in {}, but must name one type or three", Quoted(suffix));
  }
  call.bias = call.bias || key == "gemmandbias";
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
