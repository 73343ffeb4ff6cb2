// Numbers, flags and type names, as people and programs spell them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace gemmtune {

// Takes out what a reader does not see (colour codes, NULs, byte-order marks), and turns no-break
// spaces and full-width forms into ASCII.
void MakePlain(std::string& line);

// A comment, or the fence around a block of Markdown. `text` has no leading spaces.
bool IsComment(std::string_view text);

// Lower case, with only its letters and digits: "Out dtype" and "out_dtype" are "outdtype".
std::string KeyOf(std::string_view name);

// What a point or a comma before three digits means. Where semicolons part the cells, either may be
// the decimal mark.
enum class Marks { kDecimalPoint, kEither };

// "4096", "4096.0", "4.096e3", "4,096", "4 096". Not negative. `name` is for the error.
StatusOr<int64_t> ParseNumber(std::string_view name, std::string_view text,
                              Marks marks = Marks::kDecimalPoint);

// One name for each type: "torch.bfloat16", "R_16BF" and "BF16" are "bf16". A type that Problem has
// gets the name that it has there. Nothing for a spelling that is unknown.
std::optional<std::string> FindType(std::string_view spelling);

// The same for a program's output, where an unknown name is a newer type, and stands for itself.
std::string LoggedType(std::string_view spelling);

// Whether a value says that there is nothing: "", "none", "False", "0", "QuantType.No".
bool IsOff(std::string_view text);

// One name for an activation, in capitals. It is empty if the spelling says that there is none.
std::string FusedName(std::string_view spelling);

// The named values of one row. Names are compared by KeyOf, and an empty value is a missing one.
class Record {
 public:
  explicit Record(Marks marks = Marks::kDecimalPoint) : marks_(marks) {}

  void Set(std::string_view name, std::string_view text);

  bool Has(std::string_view name) const { return !Text(name).empty(); }
  std::string_view Text(std::string_view name, std::string_view otherwise = "") const;

  // With no `otherwise`, a missing value is an error.
  StatusOr<int64_t> Number(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  StatusOr<bool> Flag(std::string_view name, bool otherwise = false) const;

 private:
  Marks marks_;
  std::map<std::string, std::string> values_;
};

}  // namespace gemmtune
