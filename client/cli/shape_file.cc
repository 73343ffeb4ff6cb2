#include "client/cli/shape_file.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using Cells = std::map<std::string, std::string>;

// In the order of Problem's fields.
std::vector<std::string> ColumnsOf(const std::map<Cells, int64_t>& counts) {
  std::set<std::string> used = {"op", "shape", "dtype"};
  for (const auto& [cells, count] : counts) {
    for (const auto& [name, text] : cells) used.insert(name);
  }
  std::vector<std::string> columns;
  const google::protobuf::Descriptor& problem = *v1::Problem::descriptor();
  for (int i = 0; i < problem.field_count(); ++i) {
    if (used.contains(problem.field(i)->name())) columns.push_back(problem.field(i)->name());
  }
  return columns;
}

}  // namespace

// Cells hold only numbers and the names of enum values, so none needs quotes.
std::string ToShapeFile(const v1::ListMissesResponse& response) {
  std::map<Cells, int64_t> counts;
  for (const v1::Miss& miss : response.misses()) {
    const FieldTexts fields = FieldsOf(miss.problem());
    counts[Cells(fields.begin(), fields.end())] += miss.count();
  }
  std::vector<std::pair<Cells, int64_t>> rows(counts.begin(), counts.end());
  std::ranges::stable_sort(rows, std::greater(), &std::pair<Cells, int64_t>::second);

  const std::vector<std::string> columns = ColumnsOf(counts);
  std::string text = fmt::format("{},count\n", fmt::join(columns, ","));
  for (auto& [cells, count] : rows) {
    for (const std::string& column : columns) text += cells[column] + ",";
    text += fmt::format("{}\n", count);
  }
  return text;
}

}  // namespace gemmtune
