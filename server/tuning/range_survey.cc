#include "server/tuning/range_survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <iterator>
#include <set>
#include <string>
#include <utility>

#include "ops/problem.h"
#include "ops/row_range.h"
#include "server/tuning/listing.h"

namespace gemmtune {
namespace {

// A range is cut into this many cells, unless they would have fewer rows than this.
constexpr int64_t kCells = 16;
constexpr int64_t kLeastCellRows = 4;

// A cell has this many candidates. On a GPU, only the best so many that differ in their binaries
// are worth compiling.
constexpr size_t kShortlist = 48;
constexpr int kWorthCompiling = 3;

std::string NameOf(const Source& source) {
  return fmt::format("{} {}", source.name, source.definitions);
}

std::set<int64_t> CellEnds(int64_t tuned_rows) {
  const RowRange range = RowRange::Of(tuned_rows);
  const int64_t step = std::max((range.most - range.least + 1) / kCells, kLeastCellRows);
  std::set<int64_t> ends = {tuned_rows};
  for (int64_t end = range.most; end >= range.least; end -= step) ends.insert(end);
  return ends;
}

struct Cell {
  std::vector<Candidate> shortlist;
  // These name each candidate's binaries. A CPU has none of them, as its compiling is not limited.
  std::vector<std::set<std::string>> binaries;
  std::vector<Source> best_sources;
};

// The best candidates often share a binary, as they differ only in arguments such as the tile
// order. So one takes a place only if it needs a binary that no better one does.
Cell ListCell(const Families& families, const Target& target, const v1::Scope& scope) {
  Cell cell{.shortlist = Shortlist(families, target, scope, kShortlist)};
  if (target.device.backend() == v1::BACKEND_CPU) return cell;
  std::set<std::string> seen;
  int places = kWorthCompiling;
  for (const Candidate& candidate : cell.shortlist) {
    std::vector<Source> sources = candidate.family->Sources(target, candidate.config);
    std::set<std::string>& names = cell.binaries.emplace_back();
    for (const Source& source : sources) names.insert(NameOf(source));
    if (places == 0 || std::ranges::includes(seen, names)) continue;
    --places;
    seen.insert(names.begin(), names.end());
    std::ranges::move(sources, std::back_inserter(cell.best_sources));
  }
  return cell;
}

}  // namespace

RangeSurvey::RangeSurvey(const Families& families, Target target, const v1::Scope& scope,
                         bool background, std::stop_token stop)
    : families_(families),
      target_(std::move(target)),
      scope_(scope),
      background_(background),
      stop_(std::move(stop)) {}

void RangeSurvey::OrderAhead(CompilePool& pool, const Toolchain& toolchain) {
  if (target_.device.backend() == v1::BACKEND_CPU || background_ || ordering_.valid()) return;
  ordering_ = std::async(std::launch::async, [this, &pool, toolchain] {
    for (const Source& source : List())
      builds_.push_back(pool.Request(toolchain, source, Urgency::kAhead));
  });
}

const RangeSurvey::Shortlists& RangeSurvey::shortlists() {
  if (ordering_.valid()) ordering_.wait();
  if (shortlists_.empty()) List();
  return shortlists_;
}

std::vector<Source> RangeSurvey::List() {
  std::launch policy = std::launch::deferred;
  if (!background_) policy |= std::launch::async;
  std::map<int64_t, std::future<Cell>, std::greater<>> listings;
  for (const int64_t rows : CellEnds(RowsOf(target_.problem))) {
    listings[rows] =
        std::async(policy, ListCell, std::cref(families_),
                   Target{target_.device, WithRows(target_.problem, rows)}, std::cref(scope_));
  }

  std::map<int64_t, Cell> cells;
  std::set<std::string> chosen;
  std::vector<Source> sources;
  for (auto& [rows, listing] : listings) {
    Cell& cell = cells[rows] = stop_.stop_requested() ? Cell() : listing.get();
    for (Source& source : cell.best_sources) {
      if (chosen.insert(NameOf(source)).second) sources.push_back(std::move(source));
    }
  }
  // Any cell may use what is compiled for another.
  for (auto& [rows, cell] : cells) {
    for (size_t i = 0; i < cell.binaries.size(); ++i)
      cell.shortlist[i].worth_compiling = std::ranges::includes(chosen, cell.binaries[i]);
    shortlists_[rows] = std::move(cell.shortlist);
  }
  return sources;
}

}  // namespace gemmtune
