// Tables with a header: shape files, columns of M, N and K, AITER's, and hipBLASLt's results.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "client/workloads/cells.h"
#include "client/workloads/tally.h"
#include "client/workloads/type_columns.h"

namespace gemmtune {

// What a header says about the rows below it.
class Header {
 public:
  // Nothing unless the line names `shape`, or M, N and K.
  static std::optional<Header> Parse(std::string_view line, std::string_view file_name);

  char separator() const { return separator_; }

  // Whether it has transA and transB, and so is column-major.
  bool IsBlas() const { return is_blas_; }

  // Whether the header could as well be a sentence.
  bool IsDoubtful() const { return separator_ == ' ' && !UnreadColumns().empty(); }

  // False for the lines that a program prints between its rows, and for a row of totals.
  bool IsRow(const Cells& cells) const;

  Status AddRow(const Cells& cells, Tally& tally) const;

  std::vector<std::string> UnreadColumns() const;

 private:
  struct Column {
    std::string title;
    // The KeyOf the value that it holds.
    std::string key;
  };

  Header(const Cells& titles, char separator, std::string_view file_name);
  bool Has(std::string_view key) const;
  Status CheckWidth(const Cells& cells, Tally& tally) const;
  Status AddRowMajor(const Record& row, Tally& tally) const;
  Status AddColumnMajor(Record row, Tally& tally) const;

  std::vector<Column> columns_;
  char separator_;
  bool is_blas_;
  // These are the fields of Problem that have a column, but for the shape and a ProductKind's.
  std::vector<const google::protobuf::FieldDescriptor*> fields_;
  TypeColumns types_;
};

}  // namespace gemmtune
