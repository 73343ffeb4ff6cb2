#include "client/cli/list_command.h"

#include <algorithm>
#include <map>
#include <vector>

#include "client/cli/answer_text.h"
#include "client/report/formats.h"
#include "client/report/gather.h"
#include "client/rpc/json.h"
#include "client/rpc/paging.h"
#include "client/workloads/shape_file.h"

namespace gemmtune {
namespace {

// The most missed comes first, and a problem's misses on every device and in every scope make one
// row.
std::string ShapeFileOf(const v1::ListMissesResponse& response) {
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

StatusOr<std::string> ListOfMisses(Connection& connection, const Options& options) {
  v1::ListMissesRequest request;
  request.set_include_served(options.all_misses);
  GT_ASSIGN_OR_RETURN(const auto all, AllPages(connection, &Connection::ListMisses, request));
  return options.json ? ToJson(all) : ShapeFileOf(all);
}

StatusOr<std::string> ListOfWinners(Connection& connection, const Options& options) {
  GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> winners, AllWinners(connection));
  if (options.csv) return ToCsv(winners);
  v1::ListWinnersResponse all;
  for (v1::Winner& winner : winners) *all.add_winners() = std::move(winner);
  return options.json ? ToJson(all) : ToText(all);
}

}  // namespace

Status RunList(Connection& connection, const Options& options, std::string& output) {
  GT_ASSIGN_OR_RETURN(output, options.misses ? ListOfMisses(connection, options)
                                             : ListOfWinners(connection, options));
  return OkStatus();
}

}  // namespace gemmtune
