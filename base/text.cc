#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <array>
#include <charconv>

#include "base/secrets.h"

namespace gemmtune {

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  const std::string safe = WithoutPasswords(text);
  return fmt::format("\"{}{}\"", absl::CHexEscape(safe.substr(0, kLongest)),
                     safe.size() > kLongest ? "..." : "");
}

std::string Printable(std::string_view text, size_t limit) {
  std::string result(text.substr(0, limit));
  for (char& c : result) {
    if (!absl::ascii_isprint(static_cast<unsigned char>(c)) && c != '\n' && c != '\t') c = '?';
  }
  return result;
}

std::string FormatBytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.4g} {}", bytes, kUnits[unit]);
}

std::string FormatMicros(double micros) {
  if (micros < 1e3) return fmt::format("{:.2f} us", micros);
  if (micros < 1e6) return fmt::format("{:.2f} ms", micros / 1e3);
  return fmt::format("{:.2f} s", micros / 1e6);
}

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  const std::string whole(text);
  std::vector<std::string> parts = absl::StrSplit(whole, absl::ByAnyChar(std::string(separators)));
  for (std::string& part : parts) absl::StripAsciiWhitespace(&part);
  return parts;
}

StatusOr<int64_t> ParseWholeNumber(std::string_view name, std::string_view text) {
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) {
    return BadInput("{} is {}, which is too large", name, Quoted(text));
  }
  if (error != std::errc() || stop != text.data() + text.size()) {
    return BadInput("{} is {}, which is not a whole number", name, Quoted(text));
  }
  return value;
}

StatusOr<std::vector<int64_t>> ParseWholeNumbers(std::string_view name, std::string_view text) {
  std::vector<int64_t> values;
  for (const std::string& part : Split(text, ", ")) {
    if (part.empty()) continue;
    GT_ASSIGN_OR_RETURN(values.emplace_back(), ParseWholeNumber(name, part));
  }
  return values;
}

}  // namespace gemmtune
