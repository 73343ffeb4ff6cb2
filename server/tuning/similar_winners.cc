#include "server/tuning/similar_winners.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "ops/key.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

constexpr int kWinnersRead = 64;
constexpr int kWinnersMarked = 3;

bool IsComparable(const v1::Problem& a, const v1::Problem& b) {
  return a.op() == b.op() && a.dtype() == b.dtype() && a.weights() == b.weights() &&
         a.layout() == b.layout() && a.shape_size() == b.shape_size();
}

// The doublings that turn one problem's extents into the other's.
double Doublings(const v1::Problem& a, const v1::Problem& b) {
  const auto between = [](int64_t x, int64_t y) {
    return std::abs(std::log2(std::max<int64_t>(x, 1)) - std::log2(std::max<int64_t>(y, 1)));
  };
  double sum = between(a.batch(), b.batch()) + between(a.groups(), b.groups());
  for (int i = 0; i < a.shape_size(); ++i) sum += between(a.shape(i), b.shape(i));
  return sum;
}

}  // namespace

void MarkSimilarWinners(Store& store, const Target& target, const v1::Scope& scope,
                        std::span<Candidate> candidates) {
  const int64_t rows = RowsOf(target.problem);
  const StatusOr<std::vector<v1::Winner>> winners = store.RecentWinners(
      DeviceKey(target.device), {.least = rows / 2, .most = rows * 2}, kWinnersRead);
  if (!winners.ok()) {
    spdlog::warn("cannot read the winners of similar problems: {}", MessageOf(winners.status()));
    return;
  }
  std::multimap<double, const v1::Winner*> by_distance;
  // Its own need not be among the recent ones.
  const auto own = store.FindWinner(Key::Of(target.device, target.problem, scope));
  if (own.ok() && own->has_value()) by_distance.emplace(0, &**own);
  for (const v1::Winner& winner : *winners) {
    if (IsComparable(winner.problem(), target.problem)) {
      by_distance.emplace(Doublings(winner.problem(), target.problem), &winner);
    }
  }
  int marked = 0;
  for (const auto& [distance, winner] : by_distance) {
    Candidate* const found = CandidateOf(*winner, candidates);
    if (found == nullptr || !found->open() || std::exchange(found->won_nearby, true)) continue;
    if (++marked == kWinnersMarked) break;
  }
}

}  // namespace gemmtune
