#include "client/launcher/plans.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/runtime/needs.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

bool Serves(const Choice& choice, int64_t rows) {
  return Holds(choice.executable->needs().rows(), rows);
}

}  // namespace

Plans::Plans(const std::vector<Choice>& choices, const Plans* previous) : previous_(previous) {
  for (const Choice& choice : choices) {
    (choice.standing == Standing::kWinner ? winners_ : others_).push_back(choice);
  }
  std::ranges::stable_sort(winners_, {}, &Choice::tuned_rows);
}

const Choice* Plans::Hit(int64_t rows) const {
  const RowRange range = RowRange::Of(rows);
  const auto split = std::ranges::lower_bound(winners_, rows, {}, &Choice::tuned_rows);
  const Choice* above = nullptr;
  for (auto it = split; it != winners_.end() && it->tuned_rows <= range.most; ++it) {
    if (Serves(*it, rows)) {
      above = &*it;
      break;
    }
  }
  const int64_t least =
      above == nullptr ? range.least : std::max(range.least, 2 * rows - above->tuned_rows + 1);
  for (auto it = std::make_reverse_iterator(split);
       it != winners_.rend() && it->tuned_rows >= least; ++it) {
    if (Serves(*it, rows)) return &*it;
  }
  return above;
}

const Choice* Plans::Fallback(int64_t rows) const {
  const auto distance = [rows](const Choice& choice) {
    return std::pair(choice.standing == Standing::kLibrary, std::abs(choice.tuned_rows - rows));
  };
  const Choice* nearest = nullptr;
  for (const std::vector<Choice>* choices : {&winners_, &others_}) {
    for (const Choice& choice : *choices) {
      if (!Serves(choice, rows)) continue;
      if (nearest == nullptr || distance(choice) < distance(*nearest)) nearest = &choice;
    }
  }
  return nearest;
}

}  // namespace gemmtune
