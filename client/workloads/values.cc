#include "client/workloads/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <rapidjson/stringbuffer.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"

namespace gemmtune {
namespace {

// The name, then its other spellings as KeyOf leaves them, less a library's prefix.
constexpr std::string_view kTypes[] = {
    "bf16 bfloat16 bf16r r16bf",
    "f16 fp16 float16 half f16r r16f",
    "f32 fp32 float32 float single f32r r32f bfx9",
    "e4m3 fp8 f8 float8 f8r f8fnuzr e4m3fn e4m3fnuz fp8e4m3 f8e4m3 fp8e4m3fn fp8e4m3fnuz",
    "e4m3 float8e4m3 float8e4m3fn float8e4m3fnuz r8fe4m3 r8fe4m3fnuz",
    "mxfp4",
    "mxfp6_e2m3 mxfp6e2m3",
    "mxfp6_e3m2 mxfp6e3m2",
    "mxfp8",
    "nvfp4",
    "e5m2 bf8 bf8r bf8fnuzr fp8e5m2 f8e5m2 float8e5m2 float8e5m2fnuz r8fe5m2 r8fe5m2fnuz",
    "e2m1 fp4 f4 f4r fp4x2 float4e2m1fnx2 r4fe2m1",
    "e2m3 f6r r6fe2m3",
    "e3m2 bf6r r6fe3m2",
    "e8m0 float8e8m0fnu",
    "tf32 tfloat32 xf32 xf32r",
    "f64 fp64 float64 double f64r r64f",
    "int4 i4 uint4 i4x2",
    "int8 i8 s8 i8r r8i char signedchar",
    "uint8 u8 r8u byte unsignedchar",
    "int16 i16 short shortint",
    "int32 i32 s32 i32r r32i int",
    "int64 i64 long longint",
    "complex64 cfloat complexfloat c32f f32c",
    "complex128 cdouble complexdouble c64f f64c",
};

std::map<std::string, std::string> TypesBySpelling() {
  std::map<std::string, std::string> types;
  for (const std::string_view row : kTypes) {
    const std::vector<std::string> spellings = Split(row, " ");
    for (const std::string& spelling : spellings) types[spelling] = spellings.front();
  }
  return types;
}

// Characters that only look like ASCII, each with what it stands for.
std::vector<std::pair<std::string, std::string>> Lookalikes() {
  std::vector<std::pair<std::string, std::string>> pairs = {
      {"\u00A0", " "}, {"\u2009", " "}, {"\u202F", " "}, {"\u3000", " "}, {"\u00D7", "x"}};
  for (char c = '!'; c <= '~'; ++c) {
    rapidjson::StringBuffer full_width;
    rapidjson::UTF8<>::Encode(full_width, U'\uFF01' + (c - '!'));
    pairs.emplace_back(full_width.GetString(), std::string(1, c));
  }
  return pairs;
}

// Moves the point, so that no rounding can make a fraction whole. Nothing if it is not whole.
std::optional<std::string> WholeDigits(const std::string& text) {
  static const RE2 kDecimal(R"(\+?(\d+)(?:[.,](\d*))?(?:[eE]\+?(\d{1,2}))?)");
  std::string whole;
  std::string fraction;
  std::string exponent;
  if (!RE2::FullMatch(text, kDecimal, &whole, &fraction, &exponent)) return std::nullopt;
  const size_t shift = exponent.empty() ? 0 : std::stoul(exponent);
  if (fraction.find_first_not_of('0', shift) != std::string::npos) return std::nullopt;
  fraction.resize(shift, '0');
  return whole + fraction;
}

}  // namespace

void MakePlain(std::string& line) {
  const auto odd = [](unsigned char c) { return c >= 0x80 || (c < ' ' && c != '\t'); };
  if (std::ranges::none_of(line, odd)) return;
  static const RE2 kUnseen(R"(\x1B\[[0-9;]*[A-Za-z]|[\x00\x1A\x{200B}\x{FEFF}])");
  static const auto kLookalikes = Lookalikes();
  RE2::GlobalReplace(&line, kUnseen, "");
  absl::StrReplaceAll(kLookalikes, &line);
}

bool IsComment(std::string_view text) {
  static const RE2 kSpreadsheetError(R"(^#(N/A|[A-Z/0]+[!?]))");
  if (text.starts_with('#')) return !RE2::PartialMatch(text, kSpreadsheetError);
  return text.starts_with("//") || text.starts_with("```");
}

std::string KeyOf(std::string_view name) {
  std::string key;
  for (const unsigned char c : name) {
    if (absl::ascii_isalnum(c) || c >= 0x80) key += absl::ascii_tolower(c);
  }
  return key;
}

StatusOr<int64_t> ParseNumber(std::string_view name, std::string_view text, Marks marks) {
  if (std::ranges::all_of(text, absl::ascii_isdigit)) return ParseWholeNumber(name, text);
  static const RE2 kGrouped(R"([1-9]\d{0,2}(?:(?:,\d{3})+(?:\.0+)?|(?: \d{3})+(?:[.,]0+)?))");
  static const RE2 kGroupedByPoints(R"([1-9]\d{0,2}(?:\.\d{3})+(?:,0+)?)");
  static const RE2 kAmbiguous(R"([1-9]\d{0,2}[.,]000)");
  const bool either = marks == Marks::kEither;
  if (either && RE2::FullMatch(text, kAmbiguous)) {
    return BadInput("{} is {}, which may be {} or a thousand times that; write only its digits",
                    name, Quoted(text), text.substr(0, text.size() - 4));
  }
  std::string plain(text);
  if (RE2::FullMatch(text, kGrouped) || (either && RE2::FullMatch(text, kGroupedByPoints))) {
    const char mark = plain[plain.find_first_of("., ")];
    std::erase(plain, mark);
  }
  const std::optional<std::string> digits = WholeDigits(plain);
  if (digits.has_value()) return ParseWholeNumber(name, *digits);
  if (text.starts_with('-') && WholeDigits(plain.substr(1)).has_value()) {
    return BadInput("{} is {}, which is negative", name, Quoted(text));
  }
  return BadInput("{} is {}, which is not a whole number", name, Quoted(text));
}

std::optional<std::string> FindType(std::string_view spelling) {
  static const std::map<std::string, std::string> kBySpelling = TypesBySpelling();
  std::string key = KeyOf(spelling);
  for (const std::string_view prefix :
       {"torch", "c10", "at", "dtypes", "numpy", "np", "jnp", "tl", "cuda", "hip", "datatype"}) {
    if (key.starts_with(prefix)) key.erase(0, prefix.size());
  }
  const auto found = kBySpelling.find(key);
  return found == kBySpelling.end() ? std::nullopt : std::optional(found->second);
}

std::string LoggedType(std::string_view spelling) {
  return FindType(spelling).value_or(Printable(spelling, 40));
}

bool IsOff(std::string_view text) {
  static const RE2 kOff(
      R"((?i)(?:\w+\.)?(?:none|no|off|false|null|nan|n/a|identity|default|0|0\.0|-)?)");
  return RE2::FullMatch(text, kOff);
}

std::string FusedName(std::string_view spelling) {
  return spelling.empty() || IsOff(spelling) ? "" : absl::AsciiStrToUpper(Printable(spelling, 40));
}

void Record::Set(std::string_view name, std::string_view text) { values_[KeyOf(name)] = text; }

std::string_view Record::Text(std::string_view name, std::string_view otherwise) const {
  const auto found = values_.find(KeyOf(name));
  return found == values_.end() || found->second.empty() ? otherwise : found->second;
}

StatusOr<int64_t> Record::Number(std::string_view name, std::optional<int64_t> otherwise) const {
  if (const std::string_view text = Text(name); !text.empty()) {
    return ParseNumber(name, text, marks_);
  }
  if (otherwise.has_value()) return *otherwise;
  return BadInput("{} is missing", name);
}

StatusOr<bool> Record::Flag(std::string_view name, bool otherwise) const {
  const std::string text(Text(name));
  bool flag = otherwise;
  if (text.empty() || absl::SimpleAtob(text, &flag)) return flag;
  if (KeyOf(text) == "none") return false;
  const int64_t number = ParseNumber(name, text).value_or(-1);
  if (number == 0 || number == 1) return number == 1;
  return BadInput("{} is {}, but must be 1 or 0", name, Quoted(text));
}

}  // namespace gemmtune
