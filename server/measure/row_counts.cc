#include "server/measure/row_counts.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <random>

namespace gemmtune {
namespace {

enum Counts { kRouted, kFew, kNone, kAllInOne, kOutOfRange };
static_assert(kNone == kNoRowsKind);

// Shares out `total` rows unevenly, as a router does. One of several groups gets none.
std::vector<int64_t> Route(int64_t total, int64_t groups) {
  std::minstd_rand random(1);
  std::vector<int64_t> popularity(groups);
  for (int64_t& share : popularity) share = 200 + static_cast<int64_t>(random() % 1001);
  if (groups > 1) popularity[groups / 2] = 0;
  int64_t popularity_left = std::accumulate(popularity.begin(), popularity.end(), int64_t{0});
  std::vector<int64_t> counts;
  for (const int64_t share : popularity) {
    counts.push_back(share == 0 ? 0 : (total * share + popularity_left / 2) / popularity_left);
    total -= counts.back();
    popularity_left -= share;
  }
  return counts;
}

}  // namespace

// These follow the order of Counts.
std::vector<std::string> KindsOfRowCounts() {
  return {"uneven row counts", "small row counts", "every group empty", "all rows in one group",
          "row counts out of range"};
}

std::vector<int64_t> RowCounts(const GemmSpec& spec, int kind) {
  std::vector<int64_t> counts(spec.batches);
  if (kind == kRouted || kind == kFew) {
    counts = Route(spec.TypicalRows() / (kind == kFew ? 3 : 1), spec.batches);
    for (int64_t& count : counts) count = std::min(count, spec.m);
  } else if (kind == kAllInOne) {
    counts.back() = spec.m;
  } else if (kind == kOutOfRange) {
    // Two of them look harmless when cut to 32 bits.
    constexpr int64_t k2To32 = int64_t{1} << 32;
    const std::array<int64_t, 6> odd = {
        -7, 3, 2 - k2To32, k2To32 + 1, spec.m + 1, std::numeric_limits<int64_t>::max()};
    for (size_t group = 0; group < counts.size(); ++group) counts[group] = odd[group % odd.size()];
  }
  return counts;
}

std::vector<reference::RowSpan> SpansOf(const GemmSpec& spec, const std::vector<int64_t>& counts) {
  std::vector<reference::RowSpan> spans;
  int64_t first = 0;
  for (const int64_t count : counts) {
    spans.push_back({.product = std::ssize(spans),
                     .first = first,
                     .count = std::clamp<int64_t>(count, 0, spec.m - first)});
    if (spec.grouping == Grouping::kContiguous) first += spans.back().count;
  }
  return spans;
}

std::vector<reference::RowSpan> CutIntoTiles(const std::vector<reference::RowSpan>& spans) {
  constexpr reference::Index kTile = reference::MultiplyParameters::kTile;
  std::vector<reference::RowSpan> tiles;
  for (const auto& [product, first, count] : spans) {
    for (reference::Index row = 0; row < count; row += kTile)
      tiles.push_back({product, first + row, std::min(count - row, kTile)});
  }
  return tiles;
}

}  // namespace gemmtune
