// `gemmtune list`.
#include <algorithm>
#include <map>
#include <vector>

#include "client/cli/answer_text.h"
#include "client/cli/commands.h"
#include "client/cli/listings.h"
#include "client/report/formats.h"
#include "client/rpc/paging.h"
#include "client/workloads/shape_file.h"

namespace gemmtune {
namespace {

// The most missed comes first, and a problem's misses on every device and in every scope make one
// row.
Status PrintShapeFile(Connection& connection, const v1::ListMissesRequest& request, Sink print) {
  std::map<std::string, CountedProblem> merged;
  const auto merge = [&](const v1::ListMissesResponse& page) {
    for (const v1::Miss& miss : page.misses()) {
      if (!miss.scope().kernel().empty()) continue;  // No job could tune it.
      CountedProblem& row = merged[miss.problem().SerializeAsString()];
      row.problem = miss.problem();
      row.count += miss.count();
    }
    return OkStatus();
  };
  GT_RETURN_IF_ERROR(ForEachPage(connection, &Connection::ListMisses, request, merge));
  std::vector<CountedProblem> rows;
  rows.reserve(merged.size());
  for (auto& [key, row] : merged) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &CountedProblem::count);
  return print(ToShapeFile(rows));
}

Status PrintMisses(Connection& connection, const Options& options, Sink print) {
  v1::ListMissesRequest request;
  request.set_include_served(options.all_misses);
  if (!options.json) return PrintShapeFile(connection, request, print);
  return PrintJsonListing(connection, &Connection::ListMisses, request, "misses", print);
}

Status PrintWinners(Connection& connection, const Options& options, Sink print) {
  const v1::ListWinnersRequest request;
  if (options.json) {
    return PrintJsonListing(connection, &Connection::ListWinners, request, "winners", print);
  }
  if (!options.csv) {
    return PrintTableListing(connection, &Connection::ListWinners, request, ToText,
                             "the store has no winners\n", print);
  }
  std::string heading = CsvHeading();
  return ForEachPage(connection, &Connection::ListWinners, request,
                     [&](const v1::ListWinnersResponse& page) {
                       std::string lines = std::exchange(heading, "");
                       for (const v1::Winner& winner : page.winners()) lines += CsvLine(winner);
                       return print(lines);
                     });
}

}  // namespace

Status Commands::List() {
  if (options_.csv && options_.json && !options_.misses) {
    return BadInput("--csv and --json are mutually exclusive");
  }
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  return options_.misses ? PrintMisses(*connection, options_, print_)
                         : PrintWinners(*connection, options_, print_);
}

}  // namespace gemmtune
