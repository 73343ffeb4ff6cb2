#include "client/workloads/configuration.h"

#include <algorithm>

#include "base/text.h"
#include "client/workloads/values.h"

namespace gemmtune {

const Configuration::Names Configuration::kHiddenSize = {"hidden_size", "n_embd", "d_model",
                                                         "n_embed", "dim"};

std::optional<std::string> Configuration::SectionOf(const JsonDocument& document) {
  for (const std::string section : {"text_config.", "llm_config.", "language_config.", ""}) {
    const auto present = [&](const char* name) { return document.values.contains(section + name); };
    if (std::ranges::any_of(kHiddenSize, present)) return section;
  }
  return std::nullopt;
}

std::vector<std::string> Configuration::List(Names names) const {
  return Has(names) ? Find(names).value->items : std::vector<std::string>();
}

int64_t Configuration::Size(Names names, std::optional<int64_t> otherwise, int64_t most) {
  if (Has(names)) return Number(names, 1, most);
  return otherwise.has_value() ? *otherwise : Fail(1, BadInput("{} is missing", *names.begin()));
}

bool Configuration::Flag(Names names, bool otherwise) {
  const Field field = Find(names);
  Record record;
  record.Set(field.name, field.text);
  const StatusOr<bool> flag = record.Flag(field.name, otherwise);
  return flag.ok() ? *flag : Fail(field.value->line, flag.status()) != 0;
}

void Configuration::Reject(Names names, const Status& error) {
  Fail(Has(names) ? Find(names).value->line : 1, error);
}

Configuration::Field Configuration::Find(Names names) const {
  for (const std::string& section : {section_, std::string()}) {
    for (const char* name : names) {
      const auto found = document_.values.find(section + name);
      if (found == document_.values.end()) continue;
      std::string text = fmt::to_string(fmt::join(found->second.items, ", "));
      MakePlain(text);
      text = Split(text, "\n").front();
      if (!text.empty()) return {name, text, &found->second};
    }
  }
  return {};
}

int64_t Configuration::Number(Names names, int64_t least, int64_t most) {
  const Field field = Find(names);
  const StatusOr<int64_t> number = ParseNumber(field.name, field.text);
  if (!number.ok()) return Fail(field.value->line, number.status());
  if (*number >= least && *number <= most) return *number;
  return Fail(field.value->line,
              BadInput("{} is {}, but must be from {} to {}", field.name, *number, least, most));
}

int64_t Configuration::Fail(int64_t line, const Status& error) {
  tally_.Check(line, error);
  ok_ = false;
  return 1;
}

}  // namespace gemmtune
