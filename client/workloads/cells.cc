#include "client/workloads/cells.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <csv.h>

#include <algorithm>

namespace gemmtune {
namespace {

struct Row {
  Cells cells;
  bool complete = false;
};

void KeepCell(void* bytes, size_t size, void* row) {
  std::string cell = size == 0 ? "" : std::string(static_cast<const char*>(bytes), size);
  absl::StripAsciiWhitespace(&cell);
  if (cell.size() > 1 && cell.front() == '\'' && cell.back() == '\'') {
    cell = cell.substr(1, cell.size() - 2);
  }
  static_cast<Row*>(row)->cells.push_back(std::move(cell));
}

void EndRow(int /*terminator*/, void* row) { static_cast<Row*>(row)->complete = true; }

}  // namespace

std::optional<Cells> SplitCells(std::string_view row, char separator) {
  std::string text(row);
  if (separator == ' ') absl::RemoveExtraAsciiWhitespace(&text);
  if (separator == ' ') std::ranges::replace(text, '\t', ' ');
  text += '\n';

  csv_parser parser;
  csv_init(&parser, CSV_REPALL_NL);
  const absl::Cleanup free_parser = [&parser] { csv_free(&parser); };
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, text.size());  // Growing by its small default would be quadratic.
  Row parsed;
  csv_parse(&parser, text.data(), text.size(), KeepCell, EndRow, &parsed);
  return parsed.complete ? std::optional(std::move(parsed.cells)) : std::nullopt;
}

}  // namespace gemmtune
