#include "client/cli/usage.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/text.h"
#include "gemmtune/v1/problem.pb.h"
#include "ops/names.h"
#include "ops/operation.h"

namespace gemmtune {
namespace {

using google::protobuf::FieldDescriptor;

// Some types are only those of scales and counts.
bool SomeOperationTakes(const FieldDescriptor& field, int value) {
  for (int op = v1::Operation_MIN; op <= v1::Operation_MAX; ++op) {
    v1::Problem problem;
    problem.set_op(static_cast<v1::Operation>(op));
    const Operation* const operation = FindOperation(problem.op());
    if (operation == nullptr) continue;
    problem.mutable_shape()->Resize(static_cast<int>(operation->ExtentNames().size()), 32);
    problem.set_groups(1);
    v1::Problem::GetReflection()->SetEnumValue(&problem, &field, value);
    if (operation->Complete(problem).ok()) return true;
  }
  return false;
}

// Empty unless the flag is a field of Problem that takes names.
std::vector<std::string> NamesFor(std::string_view flag) {
  const FieldDescriptor* const field = v1::Problem::descriptor()->FindFieldByName(
      absl::StrReplaceAll(std::string(flag), {{"-", "_"}}));
  std::vector<std::string> names;
  if (field == nullptr || field->enum_type() == nullptr) return names;
  for (int i = 1; i < field->enum_type()->value_count(); ++i) {
    const int value = field->enum_type()->value(i)->number();
    if (SomeOperationTakes(*field, value)) names.push_back(NameOf(*field->enum_type(), value));
  }
  return names;
}

}  // namespace

ValueUsage ValueUsage::Of(std::string_view flag, const std::string& value,
                          const std::string& help) {
  if (value.empty()) return {};
  if (value.starts_with("FILE") || value.starts_with("PATH")) return {kFile};
  if (value == "DIR") return {kDirectory};
  std::vector<std::string> choices = NamesFor(flag);
  if (value == "ARCH") {
    choices = Split(help, ", ");
    std::erase_if(choices, [](const std::string& word) { return word.empty() || word == "or"; });
  } else if (absl::ascii_islower(value[0]) && absl::StrContains(value, '|')) {
    choices = Split(absl::StrReplaceAll(value, {{":N", ":0"}}), "|");
  }
  return {choices.empty() ? kText : kChoice, choices};
}

// A flag's line is "  -s,--name VALUE=default   Its description", which may go on the next line.
std::vector<FlagUsage> FlagsInHelp(const std::string& help) {
  std::vector<FlagUsage> flags;
  const std::vector<std::string> lines = absl::StrSplit(help, '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t start = lines[i].find("--");
    if (!lines[i].starts_with("  -") || start == std::string::npos) continue;
    const size_t gap = std::min(lines[i].find("  ", start), lines[i].size());
    const std::vector<std::string> words = Split(lines[i].substr(start + 2, gap - start - 2), " =");
    FlagUsage& flag = flags.emplace_back();
    flag.name = Split(words.front(), ",{").front();
    flag.help = Split(lines[i].substr(gap), "\n").front();
    if (flag.help.empty() && i + 1 < lines.size() && lines[i + 1].starts_with("    ")) {
      flag.help = Split(lines[i + 1], "\n").front();
    }
    flag.value = ValueUsage::Of(flag.name, words.size() > 1 ? words[1] : "", flag.help);
  }
  return flags;
}

}  // namespace gemmtune
