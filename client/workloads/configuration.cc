#include "client/workloads/configuration.h"

#include "base/text.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

// transformers takes a second spelling of these.
std::string OtherSpellingOf(const std::string& name) {
  return name == "dtype" ? "torch_dtype" : name == "num_local_experts" ? "num_experts" : name;
}

}  // namespace

std::vector<std::string> Configuration::List(const std::string& name) const {
  return Has(name) ? Find(name).value->items : std::vector<std::string>();
}

int64_t Configuration::Size(const std::string& name, std::optional<int64_t> otherwise,
                            int64_t most) {
  const Field field = Find(name);
  if (field.value == nullptr && otherwise.has_value()) return *otherwise;
  const StatusOr<int64_t> number = ParseNumber(field.name, field.text);
  if (!number.ok()) {
    Reject(name, number.status());
  } else if (*number >= 1 && *number <= most) {
    return *number;
  } else if (ok_ || *number < 1) {  // After an error, `most` may be a bad field's 1.
    Reject(name, BadInput("{} is {}, but must be from 1 to {}", field.name, *number, most));
  }
  return 1;
}

bool Configuration::Flag(const std::string& name) {
  Record record;
  record.Set(name, Text(name));
  const StatusOr<bool> flag = record.Flag(name);
  if (!flag.ok()) Reject(name, flag.status());
  return flag.value_or(false);
}

void Configuration::Reject(const std::string& name, const Status& error) {
  tally_.Check(Has(name) ? Find(name).value->line : 1, error);
  ok_ = false;
}

Configuration::Field Configuration::Find(const std::string& name) const {
  for (const std::string& spelling : {name, OtherSpellingOf(name)}) {
    const auto found = document_.values.find(spelling);
    if (found == document_.values.end()) continue;
    std::string text = fmt::to_string(fmt::join(found->second.items, ", "));
    MakePlain(text);
    text = Split(text, "\n").front();
    if (!text.empty()) return {spelling, text, &found->second};
  }
  return {name};
}

}  // namespace gemmtune
