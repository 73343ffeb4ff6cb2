// One row of a table, split into its cells.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmtune {

using Cells = std::vector<std::string>;

// What may part cells, in the order to try them. A space stands for any run of spaces and tabs.
constexpr std::string_view kSeparators = ",;\t| ";

// The cells, trimmed and unquoted. Nothing if `row` ends within quotes.
std::optional<Cells> SplitCells(std::string_view row, char separator);

}  // namespace gemmtune
