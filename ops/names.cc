#include "ops/names.h"

#include <absl/strings/ascii.h>

#include "base/text.h"

namespace gemmtune {

std::string NameOf(const google::protobuf::EnumDescriptor& type, int number) {
  const google::protobuf::EnumValueDescriptor* const value = type.FindValueByNumber(number);
  if (value == nullptr) return std::to_string(number);
  // Every enum starts with PREFIX_UNSPECIFIED.
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  return absl::AsciiStrToLower(value->name().substr(prefix));
}

StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view what,
                        std::string_view text) {
  const std::string wanted = absl::AsciiStrToLower(std::string(text));
  std::vector<std::string> names;
  for (int i = 1; i < type.value_count(); ++i) {
    names.push_back(NameOf(type, type.value(i)->number()));
    if (names.back() == wanted) return type.value(i)->number();
  }
  return NotOneOf(what, text, names);
}

Status NotOneOf(std::string_view what, std::string_view text,
                const std::vector<std::string>& names) {
  return BadInput("{} is {}, which is not one of {}", what, Quoted(text), fmt::join(names, ", "));
}

}  // namespace gemmtune
