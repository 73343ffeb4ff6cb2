#include "manifest/reader.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/text.h"
#include "manifest/check.h"
#include "manifest/toml_depth.h"
#include "ops/names.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using Texts = google::protobuf::RepeatedPtrField<std::string>;

constexpr int64_t kLargestManifest = kMiB;
// More would not fit in a request. A server has a lower limit of its own.
constexpr int64_t kLargestSource = 32 * kMiB;
constexpr size_t kMostMistakesShown = 20;

constexpr std::string_view kRequiredKeys[] = {"name", "backend", "source", "entry", "args"};
constexpr std::string_view kOptionalKeys[] = {"op",           "dtype",   "out_dtype", "layout",
                                              "bias",         "require", "grid",      "block",
                                              "shared_bytes", "params",  "constexprs"};

bool IsProblemField(const std::string& key) {
  return v1::Problem::descriptor()->FindFieldByName(key) != nullptr;
}

bool IsKey(const std::string& key) {
  return absl::c_linear_search(kRequiredKeys, key) || absl::c_linear_search(kOptionalKeys, key);
}

// Drops the byte order mark that some editors put first.
StatusOr<std::string> ReadText(const Path& path, int64_t most_bytes) {
  std::error_code unknown;
  if (std::filesystem::is_character_file(path, unknown)) {
    return BadInput("{} is a device, and not a file", Quoted(path.string()));
  }
  if (const uintmax_t bytes = std::filesystem::file_size(path, unknown);
      !unknown && std::cmp_greater(bytes, most_bytes)) {
    return BadInput("{} has {}, and the limit is {}", Quoted(path.string()),
                    FormatBytes(static_cast<double>(bytes)),
                    FormatBytes(static_cast<double>(most_bytes)));
  }
  StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return BadInput("{}", MessageOf(text.status()));
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  return text;
}

// A value that is not a list stands for a list of one.
std::vector<const toml::node*> ItemsOf(const toml::node& node) {
  if (!node.is_array()) return {&node};
  std::vector<const toml::node*> items;
  for (const toml::node& item : *node.as_array()) items.push_back(&item);
  return items;
}

class Reader {
 public:
  explicit Reader(Path path) : path_(std::move(path)) {}

  StatusOr<v1::UserKernel> Read(const toml::table& table) && {
    for (const auto& [key, node] : table) ReadKey(std::string(key.str()), node);
    for (const std::string_view key : kRequiredKeys) {
      if (!table.contains(key) && !spoiled_.contains(std::string(key))) {
        Refuse(std::string(key), 1, fmt::format("the manifest has no {}", key));
      }
    }
    for (const Mistake& mistake : MistakesIn(kernel_)) {
      if (!FollowsFromAnother(mistake)) complaints_.emplace(LineOf(mistake), mistake.message);
    }
    if (complaints_.empty()) return std::move(kernel_);

    std::vector<std::string> lines;
    for (const auto& [line, message] : complaints_) {
      if (lines.size() == kMostMistakesShown) break;
      lines.push_back(fmt::format("{}:{}: {}", path_.string(), line, message));
    }
    return BadInput("{}", fmt::join(lines, "\n"));
  }

 private:
  static int LineOf(const toml::node& node) { return static_cast<int>(node.source().begin.line); }

  // A key that is missing, as a GPU's grid may be, is blamed on the line that calls for it.
  int LineOf(const Mistake& mistake) const {
    for (const auto& place :
         {std::pair(mistake.key, mistake.index), {mistake.key, -1}, {"backend", -1}}) {
      if (const auto found = lines_.find(place); found != lines_.end()) return found->second;
    }
    return 1;
  }

  // What could not be read is left out of the kernel, which is no second mistake.
  bool FollowsFromAnother(const Mistake& mistake) const {
    if (spoiled_.contains(mistake.key)) return true;
    const bool is_expression = mistake.message.starts_with("in " + mistake.key);
    if (is_expression && spoiled_.contains("params")) return true;
    const bool uses_problem = is_expression || mistake.key == "args" || IsProblemField(mistake.key);
    return uses_problem && std::ranges::any_of(spoiled_, IsProblemField);
  }

  void Refuse(const std::string& key, int line, const std::string& message) {
    spoiled_.insert(key);
    complaints_.emplace(line, message);
  }

  void ReadKey(const std::string& key, const toml::node& node) {
    lines_[{key, -1}] = LineOf(node);
    if (key == "name") return kernel_.set_name(Text(key, node).value_or(""));
    if (key == "entry") return kernel_.set_entry(Text(key, node).value_or(""));
    if (key == "shared_bytes") return kernel_.set_shared_bytes(Formula(key, node).value_or(""));
    if (key == "backend") return ReadBackend(node);
    if (key == "source") return ReadSource(node);
    if (key == "args") return ReadList(key, node, *kernel_.mutable_args());
    if (key == "require") return ReadList(key, node, *kernel_.mutable_require());
    if (key == "grid") return ReadList(key, node, *kernel_.mutable_grid());
    if (key == "block") return ReadList(key, node, *kernel_.mutable_block());
    if (key == "params") return ReadParameters(node);
    if (key == "constexprs") return ReadConstexprs(node);
    if (IsProblemField(key)) return ReadProblemField(key, node);
    complaints_.emplace(
        LineOf(node),
        fmt::format("there is no key {}; a manifest has {}, and may have {}", Quoted(key),
                    fmt::join(kRequiredKeys, ", "), fmt::join(kOptionalKeys, ", ")));
  }

  std::optional<std::string> Text(const std::string& key, const toml::node& node) {
    if (node.is_string()) return node.as_string()->get();
    Refuse(key, LineOf(node), fmt::format("{} takes text in quotes", key));
    return std::nullopt;
  }

  std::optional<std::string> Formula(const std::string& key, const toml::node& node) {
    return node.is_integer() ? std::to_string(node.as_integer()->get()) : Text(key, node);
  }

  // A Triton kernel's arguments may be numbers. A real one keeps its point, which gives its type.
  std::optional<std::string> Scalar(const std::string& key, const toml::node& node) {
    if (!node.is_floating_point()) return Formula(key, node);
    return fmt::format("{:#}", node.as_floating_point()->get());
  }

  void ReadList(const std::string& key, const toml::node& node, Texts& texts) {
    for (const toml::node* item : ItemsOf(node)) {
      lines_[{key, texts.size()}] = LineOf(*item);
      *texts.Add() = (key == "args" ? Scalar(key, *item) : Formula(key, *item)).value_or("");
    }
  }

  void ReadBackend(const toml::node& node) {
    const std::optional<std::string> text = Text("backend", node);
    if (!text.has_value()) return;
    if (absl::AsciiStrToLower(*text) == "triton") return kernel_.set_triton(true);
    const StatusOr<int> backend = ParseName(*v1::Backend_descriptor(), "backend", *text);
    if (!backend.ok())
      return Refuse("backend", LineOf(node), MessageOf(backend.status()) + ", triton");
    kernel_.set_backend(static_cast<v1::Backend>(*backend));
  }

  void ReadSource(const toml::node& node) {
    const std::optional<std::string> name = Text("source", node);
    if (!name.has_value()) return;
    if (name->empty() || name->find('\0') != std::string::npos) {
      return Refuse("source", LineOf(node), fmt::format("{} names no file", Quoted(*name)));
    }
    StatusOr<std::string> text = ReadText(path_.parent_path() / *name, kLargestSource);
    if (!text.ok()) return Refuse("source", LineOf(node), MessageOf(text.status()));
    kernel_.set_source(*std::move(text));
    std::string& shown = *kernel_.mutable_file_name() = Path(*name).filename();
    const auto unfit = [](unsigned char c) {
      return !absl::ascii_isprint(c) || c == '\\' || c == '"';
    };
    std::ranges::replace_if(shown, unfit, '_');
  }

  void ReadProblemField(const std::string& key, const toml::node& node) {
    if (IsPerRequest(key)) {
      std::string flag = key;
      std::ranges::replace(flag, '_', '-');
      complaints_.emplace(
          LineOf(node),
          fmt::format("{} is not a manifest's to say; give --{} on the command line", key, flag));
      return;
    }
    const std::optional<std::string> text =
        node.is_boolean() ? std::to_string(node.as_boolean()->get()) : Formula(key, node);
    if (!text.has_value()) return;
    const Status set = SetField(*kernel_.mutable_problem(), key, *text);
    if (!set.ok()) Refuse(key, LineOf(node), MessageOf(set));
  }

  void ReadParameters(const toml::node& node) {
    if (!node.is_table()) {
      return Refuse("params", LineOf(node), "params must be a table: [params], then NAME = [1, 2]");
    }
    for (const auto& [key, values] : *node.as_table()) {
      const std::string name(key.str());
      if (IsKey(name) && std::ranges::any_of(ItemsOf(values), &toml::node::is_string)) {
        Refuse(name, LineOf(values), fmt::format("{} must come before [params]", name));
        continue;
      }
      lines_[{"params", kernel_.params_size()}] = LineOf(values);
      v1::Parameter& parameter = *kernel_.add_params();
      parameter.set_name(name);
      for (const toml::node* value : ItemsOf(values)) {
        if (!ReadValue(*value, parameter)) break;
      }
    }
  }

  void ReadConstexprs(const toml::node& node) {
    if (!node.is_table()) {
      return Refuse("constexprs", LineOf(node),
                    "constexprs must be a table: [constexprs], then NAME = 1");
    }
    for (const auto& [key, value] : *node.as_table()) {
      const std::string name(key.str());
      if (IsKey(name) && name != "bias") {
        Refuse(name, LineOf(value), fmt::format("{} must come before [constexprs]", name));
        continue;
      }
      lines_[{"constexprs", kernel_.constexprs_size()}] = LineOf(value);
      v1::Constexpr& added = *kernel_.add_constexprs();
      added.set_name(name);
      if (value.is_boolean()) {
        added.set_value(value.as_boolean()->get() ? "True" : "False");
      } else {
        added.set_value(Scalar("constexprs", value).value_or(""));
      }
    }
  }

  bool ReadValue(const toml::node& node, v1::Parameter& parameter) {
    if (node.is_boolean()) {
      parameter.add_values(node.as_boolean()->get());
    } else if (node.is_integer() && std::in_range<int32_t>(node.as_integer()->get())) {
      parameter.add_values(static_cast<int32_t>(node.as_integer()->get()));
    } else {
      complaints_.emplace(
          LineOf(node),
          fmt::format("the values of {} must be whole numbers that fit 32 bits, with no quotes",
                      Quoted(parameter.name())));
      if (parameter.values().empty()) parameter.add_values(1);
      return false;
    }
    return true;
  }

  const Path path_;
  v1::UserKernel kernel_;
  std::map<std::pair<std::string, int>, int> lines_;  // The key is a Mistake's key and index.
  std::set<std::string> spoiled_;                     // The keys that could not be read.
  std::set<std::pair<int, std::string>> complaints_;  // Each has its line number.
};

}  // namespace

StatusOr<v1::UserKernel> ReadManifest(const Path& path) {
  GT_ASSIGN_OR_RETURN(const std::string text, ReadText(path, kLargestManifest));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') < 2) {
    return BadInput("{}:1: the manifest is in UTF-16; save it as UTF-8", path.string());
  }
  GT_RETURN_IF_ERROR(CheckTomlDepth(path, text));
  try {
    return Reader(path).Read(toml::parse(text));
  } catch (const toml::parse_error& error) {
    return BadInput("{}:{}: this is not TOML: {}", path.string(), error.source().begin.line,
                    Printable(error.description(), 300));
  }
}

}  // namespace gemmtune
