// "hipblaslt-bench -m 64 -n 32 -k 16 --transA T ..." and "- { function: matmul, M: 64, ... }".

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "client/workloads/logs.h"

namespace gemmtune {
namespace {

StatusOr<bool> IsTransposed(const Record& call, std::string_view name) {
  const std::string key = KeyOf(call.Text(name));
  if (key == "n" || key == "t" || key == "c") return key != "n";
  if (!call.Has(name)) return BadInput("{} is missing", name);
  if (StatusOr<bool> flag = call.Flag(name); flag.ok()) return flag;
  return BadInput("{} is {}, but must be N or T", name, Quoted(call.Text(name)));
}

// 0 is no scale, 1 one for the tensor, 2 a vector, and the rest are blocks, of which 1001 is a
// swizzled 3. Older releases wrote a letter.
Scales ScalesOfOption(std::string_view mode) {
  const int64_t number = ParseNumber("", mode).value_or(KeyOf(mode).starts_with("b") ? 3 : 0);
  if (number <= 2) return Scales::kNotInBlocks;
  if (number == 3 || number == 1001) return Scales::kMx;
  return number == 6 ? Scales::kNv : Scales::kOtherBlocks;
}

std::string FusedByOptions(const Record& call) {
  constexpr std::pair<const char*, const char*> kSwitches[] = {
      {"gradient", "gradient"}, {"amaxD", "amax"}, {"scaleAlpha_vector", "vector of alphas"}};
  for (const auto& [name, meaning] : kSwitches) {
    if (!IsOff(call.Text(name))) return meaning;
  }
  const std::string name = EpilogueName(call.Text("activation_type", call.Text("activation")),
                                        IsNonZero(call.Text("beta")));
  return name.empty() || IsOff(call.Text("use_e")) ? name : name + " and an auxiliary output";
}

ProductKind KindOf(const Record& call) {
  const std::string_view out = call.Text("d_type", call.Text("c_type", call.Text("precision")));
  const std::string_view a = call.Text("a_type", call.Text("precision", out));
  const std::string compute = KeyOf(call.Text("compute_type"));
  const auto format = [&](std::string_view spelling, std::string_view mode) {
    const std::string type = LoggedType(spelling);
    const bool fast = type == "f32" && (compute == "x" || compute.ends_with("xf32r"));
    return WithScales(fast ? "tf32" : type, ScalesOfOption(call.Text(mode)));
  };
  return {.a = format(a, "scaleA"),
          .b = format(call.Text("b_type", call.Text("precision", a)), "scaleB"),
          .out = LoggedType(out),
          .fused = FusedByOptions(call)};
}

// The result is still column-major.
StatusOr<LoggedProduct> ProductOf(const Record& call) {
  LoggedProduct product{.kind = KindOf(call)};
  GT_ASSIGN_OR_RETURN(product.m, call.Number("m"));
  GT_ASSIGN_OR_RETURN(product.n, call.Number("n"));
  GT_ASSIGN_OR_RETURN(product.k, call.Number("k"));
  GT_ASSIGN_OR_RETURN(product.batch, call.Number("batch_count", 1));
  GT_ASSIGN_OR_RETURN(product.a.transposed, IsTransposed(call, "transA"));
  GT_ASSIGN_OR_RETURN(product.b.transposed, IsTransposed(call, "transB"));
  GT_ASSIGN_OR_RETURN(product.a.pitch, call.Number("lda", 0));
  GT_ASSIGN_OR_RETURN(product.b.pitch, call.Number("ldb", 0));
  GT_ASSIGN_OR_RETURN(product.out.pitch, call.Number(call.Has("ldd") ? "ldd" : "ldc", 0));
  GT_ASSIGN_OR_RETURN(product.bias, call.Flag("bias_vector"));
  return product;
}

bool IsOption(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && (word[1] == '-' || absl::ascii_isalpha(word[1]));
}

std::string_view LongName(std::string_view option) {
  if (option == "-r") return "precision";
  return option.starts_with("--size") && option.size() == 7 ? option.substr(6) : option;
}

struct Command {
  Record options;
  // A grouped GEMM gives each of m, n and k once for each group.
  std::map<std::string, std::vector<std::string>> extents;
};

Command ParseCommand(std::string_view arguments) {
  // What follows a comment, a pipe or a redirection is the shell's.
  static const RE2 kOwnPart(R"(^(.*?)(?:\s#|[;|&>`]))");
  re2::StringPiece own(arguments);
  RE2::PartialMatch(arguments, kOwnPart, &own);
  std::vector<std::string> words = Split({own.data(), own.size()}, " \t=\"'");
  std::erase(words, "");
  Command command;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!IsOption(words[i])) continue;
    const std::string name = KeyOf(LongName(words[i]));
    const bool has_value = i + 1 < words.size() && !IsOption(words[i + 1]);
    command.options.Set(name, has_value ? words[i + 1] : "true");
    while (name.size() == 1 && i + 1 < words.size() && !IsOption(words[i + 1])) {
      command.extents[name].push_back(words[++i]);
    }
  }
  return command;
}

// Groups that differ only in BLAS's n, which is our M, are a stacked GEMM.
Status AddGroups(Command command, Tally& tally) {
  GT_ASSIGN_OR_RETURN(LoggedProduct call, ProductOf(command.options));
  const auto varies = [&](const char* name) {
    const std::vector<std::string>& texts = command.extents[name];
    return std::ranges::adjacent_find(texts, std::not_equal_to()) != texts.end();
  };
  if (varies("m") || varies("k")) {
    tally.LeaveOut("grouped products whose groups differ in N or K");
    return OkStatus();
  }
  const std::vector<std::string>& rows = command.extents["n"];
  if (rows.size() < std::max(command.extents["m"].size(), command.extents["k"].size())) {
    return BadInput("-n has {} values, which is fewer than there are groups", rows.size());
  }
  call.kind.grouping = Grouping::kContiguous;
  call.groups = std::ssize(rows);
  call.n = 0;
  for (const std::string& text : rows) {
    GT_ASSIGN_OR_RETURN(const int64_t n, ParseNumber("n", text));
    call.n += std::min(n, kLargestExtent + 1);
  }
  return tally.AddProduct(FromColumnMajor(call));
}

// The log names every argument. A command that someone typed has the program's defaults.
Status AddCommand(Command command, Tally& tally) {
  Record& call = command.options;
  const bool logged = call.Has("api_method") && call.Has("lda");
  if (logged && !call.Has("compute_type") && !call.Has("d_type")) {
    return BadInput("the command is cut short: d_type is missing");
  }
  call.Set("transA", std::string(call.Text("transA", "N")));
  call.Set("transB", std::string(call.Text("transB", "N")));
  call.Set("precision", std::string(call.Text("precision", "f16_r")));
  if (call.Text("grouped_gemm") == "true") return AddGroups(std::move(command), tally);
  return AddHipblasLtCall(call, tally);
}

}  // namespace

Status AddHipblasLtCall(const Record& call, Tally& tally) {
  GT_ASSIGN_OR_RETURN(const int64_t count, call.Number("call_count", 1));
  GT_ASSIGN_OR_RETURN(const LoggedProduct product, ProductOf(call));
  if (IsOff(call.Text("grouped_gemm"))) return tally.AddProduct(FromColumnMajor(product), count);
  tally.LeaveOut("grouped products whose extents are not logged", count);
  return OkStatus();
}

std::optional<Status> ReadHipblasLtBenchLine(std::string_view line, Tally& tally) {
  static const RE2 kProgram(R"(hipblaslt-bench(?:\.exe)?\s+-)");
  static const RE2 kCall(R"(--api_method|-(?:-size)?[mnk][\s=])");
  std::optional<Status> status;
  re2::StringPiece rest(line);
  // Processes that share a log may write into one another's lines.
  for (bool more = RE2::FindAndConsume(&rest, kProgram); more;) {
    const char* const start = rest.data() - 1;
    const char* const end = rest.data() + rest.size();
    more = RE2::FindAndConsume(&rest, kProgram);
    std::string_view arguments(start, more ? rest.data() : end);
    if (more) arguments = arguments.substr(0, arguments.rfind("hipblaslt-bench"));
    if (!RE2::PartialMatch(arguments, kCall)) continue;
    status = AddCommand(ParseCommand(arguments), tally);
    if (!status->ok()) break;
  }
  return status;
}

// This uses no YAML parser, as the empty keys that real logs have are not YAML.
std::optional<Status> ReadHipblasLtProfileLine(std::string_view line, Tally& tally) {
  static const RE2 kCall(R"(\{(?:[^{}]*,)?\s*["']?function["']?\s*:\s*["']?matmul\b)");
  static const RE2 kPair(R"(["']?(\w+)["']?\s*:\s*["']?([^,"']*?)["']?\s*(?:,|$))");
  if (!RE2::PartialMatch(line, kCall)) return std::nullopt;
  const size_t start = line.rfind('{', line.find("function"));
  const size_t end = line.find('}', start);
  if (end == std::string_view::npos) return BadInput("the row is cut short: it has no closing }}");
  if (RE2::PartialMatch(line.substr(start + 1), kCall)) {
    return BadInput("the line has two rows; give each a line of its own");
  }
  Record call;
  re2::StringPiece pairs(line.substr(start + 1, end - start - 1));
  for (std::string name, text; RE2::FindAndConsume(&pairs, kPair, &name, &text);) {
    call.Set(name, text);
  }
  if (KindOf(call).a.empty()) tally.Note(kUntypedNote);
  return AddHipblasLtCall(call, tally);
}

}  // namespace gemmtune
