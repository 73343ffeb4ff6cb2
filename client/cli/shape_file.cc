#include "client/cli/shape_file.h"

#include <algorithm>
#include <map>
#include <vector>

#include "client/workloads/shape_file.h"

namespace gemmtune {

std::string ToShapeFile(const v1::ListMissesResponse& response) {
  std::map<std::string, CountedProblem> merged;
  for (const v1::Miss& miss : response.misses()) {
    if (!miss.scope().kernel().empty()) continue;  // No job could tune it.
    CountedProblem& row = merged[miss.problem().SerializeAsString()];
    row.problem = miss.problem();
    row.count += miss.count();
  }
  std::vector<CountedProblem> rows;
  rows.reserve(merged.size());
  for (auto& [key, row] : merged) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &CountedProblem::count);
  return ToShapeFile(rows);
}

}  // namespace gemmtune
