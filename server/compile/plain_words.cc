#include "server/compile/plain_words.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace gemmtune {
namespace {

constexpr size_t kLongestWord = 128;

bool IsOfIdentifier(unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool IsOfName(unsigned char c) { return IsOfIdentifier(c) || c == '.' || c == '-'; }

bool IsWord(std::string_view text, bool (*allowed)(unsigned char)) {
  return !text.empty() && text.size() <= kLongestWord && std::ranges::all_of(text, allowed);
}

bool IsIdentifier(std::string_view text) {
  return IsWord(text, IsOfIdentifier) && !absl::ascii_isdigit(text.front());
}

bool IsInteger(std::string_view text) {
  return IsWord(text.substr(text.starts_with('-') ? 1 : 0), absl::ascii_isdigit);
}

}  // namespace

Status CheckPlainWords(const v1::Device& device, const Source& source) {
  if (!std::ranges::all_of(device.arch(), IsOfIdentifier)) {
    return BadInput("{} is not the name of an architecture", Quoted(device.arch()));
  }
  for (const std::string& feature : device.cpu_features()) {
    if (!IsWord(feature, IsOfName)) return BadInput("{} is not a feature's name", Quoted(feature));
  }
  for (const auto& [name, value] : source.definitions) {
    if (!IsIdentifier(name)) return BadInput("the macro {} is no identifier", Quoted(name));
    if (!IsIdentifier(value) && !IsInteger(value)) {
      return BadInput("{} is {}, which is neither an integer nor an identifier", name,
                      Quoted(value));
    }
  }
  return OkStatus();
}

std::string PlainName(std::string_view name) {
  std::string plain(name.substr(name.rfind('/') + 1, kLongestWord));
  std::ranges::replace_if(plain, std::not_fn(IsOfName), '_');
  return plain.empty() || !IsOfIdentifier(plain.front()) ? "_" + plain : plain;
}

}  // namespace gemmtune
