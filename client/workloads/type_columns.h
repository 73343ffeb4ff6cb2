// What a table says of its rows' formats, outright or by hints.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "client/workloads/product.h"
#include "client/workloads/tally.h"
#include "client/workloads/values.h"

namespace gemmtune {

class TypeColumns {
 public:
  // Most of AITER's tables have their format only in the name of their file.
  explicit TypeColumns(std::string_view file_name);

  // Takes note of a column that is not read, as it may still bear on the types.
  void AddUnread(const std::string& title, const std::string& key);

  // The result has only what the row's own columns for types and the activation say.
  static StatusOr<ProductKind> Stated(const Record& row);

  // Completes `kind` from the name of the row's kernel or file, and then calls CheckHints.
  Status Complete(const Record& row, ProductKind& kind, Tally& tally) const;

  // Fails if a column that is not read suggests that the row is not of this kind.
  Status CheckHints(const Record& row, const ProductKind& kind) const;

 private:
  struct NamedFormat {
    std::string element;
    Scales scales = Scales::kNotInBlocks;
  };

  enum class Hint {
    kFormat,   // The column gives an operand's format, whatever the other columns say.
    kType,     // It tells something of the types, which matters if the row has none.
    kLibrary,  // It marks the tables of a library that leaves the type unsaid.
    kByValue,  // It matters only where its cell is the name of a type.
  };

  struct Unread {
    std::string title;
    std::string key;
    Hint hint;
  };

  static std::optional<NamedFormat> FormatInName(const std::string& name);
  static bool Suggests(const Unread& column, const Record& row, const ProductKind& kind);

  std::string file_name_;
  std::optional<NamedFormat> file_format_;
  std::vector<Unread> unread_;
};

}  // namespace gemmtune
