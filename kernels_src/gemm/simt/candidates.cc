// The variants that are worth trying for a target.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "kernels_src/gemm/simt/variant.h"

namespace gemmtune::f32 {
namespace {

// The columns follow the order of Choices. Transposing an operand frees the main loop of register
// bank conflicts but takes narrow copies, so a tile that is bound by memory leaves its larger
// operand as it is.
constexpr auto kTiles = std::to_array<Choices>({
    // Many rows and columns.
    {128, 256, 32, 8, 8, 1, 3, 1},
    {128, 128, 32, 8, 8, 1, 3, 2},
    {128, 128, 16, 8, 8, 1, 3, 2},
    {128, 128, 32, 8, 8, 2, 3, 1},
    {64, 128, 32, 8, 8, 2, 3, 2},
    {128, 64, 32, 8, 8, 2, 3, 2},
    {64, 128, 16, 8, 8, 1, 3, 4},
    {64, 128, 16, 8, 8, 1, 3, 3},
    {64, 64, 32, 8, 8, 2, 3, 4},
    {64, 64, 64, 8, 8, 4, 3, 2},
    {32, 64, 64, 8, 8, 8, 3, 2},
    {64, 32, 64, 8, 8, 8, 3, 2},
    // Few rows.
    {64, 32, 64, 8, 4, 4, 4, 2, 1, 0},
    {32, 128, 32, 8, 4, 2, 4, 2, 1, 0},
    {32, 32, 128, 8, 4, 16, 4, 1, 1, 0},
    {16, 128, 32, 8, 4, 4, 4, 2, 1, 0},
    {16, 64, 64, 8, 4, 8, 4, 2, 1, 0},
    {16, 32, 128, 8, 4, 16, 4, 2, 1, 0},
    {8, 128, 32, 8, 4, 8, 4, 2, 1, 0},
    {8, 32, 128, 4, 4, 16, 4, 2, 1, 0},
    // Few columns.
    {32, 16, 128, 4, 8, 16, 4, 2, 0, 1},
    {32, 8, 128, 4, 4, 16, 4, 2, 0, 1},
    // Few of either.
    {16, 16, 128, 4, 4, 16, 4, 2, 0, 0},
    // A short K.
    {64, 64, 16, 8, 4, 1, 3, 5},
    {32, 32, 16, 4, 4, 1, 3, 12},
});

// The estimate is not so wrong that any others would win.
constexpr size_t kMostCandidates = 16;
constexpr double kMostSlowdown = 1.5;

// A shorter K split does not pay for a second launch.
constexpr int64_t kLeastSplitDepth = 128;
constexpr int64_t kMostSmallSplit = 6;
// A tile whose threads take this much of K in a step takes half as long again to compile, and saves
// a hundredth of its main loop. Only a deep split makes up for its longer start.
constexpr int kLongStep = 32;
constexpr int64_t kLeastSplitOfLongSteps = 1024;
// With more CTAs than this for each SM, one more or less matters little.
constexpr int64_t kMostUnevenWaves = 10;

// No split, those that fill each SM with one to four CTAs, and the small ones, which may even out a
// few waves.
std::set<int> SplitsFor(const Variant& whole) {
  const int64_t k = whole.spec.k;
  const bool long_steps = whole.block_k / whole.slices >= kLongStep;
  const int64_t least_depth = long_steps ? kLeastSplitOfLongSteps : kLeastSplitDepth;
  const auto filling = [&](int64_t each) {
    return std::min(each * whole.target.device.multiprocessors() / whole.Blocks(), k / least_depth);
  };
  std::set<int> splits = {1};
  const auto add = [&](int64_t parts) {
    // Rounding a K split up to whole steps may leave none for the last ones.
    if (parts > 1) splits.insert(CeilDiv(k, RoundUp(CeilDiv(k, parts), whole.block_k)));
  };
  for (const int64_t each : {1, 2, 4}) add(filling(each));
  for (int64_t parts = std::min(filling(kMostUnevenWaves), kMostSmallSplit); parts > 1; --parts) {
    add(parts);
  }
  return splits;
}

}  // namespace

std::vector<Choices> ListChoices(const Target& target) {
  std::multimap<double, Choices> by_estimate;
  for (const Choices& tile : kTiles) {
    Variant variant(target, tile);
    if (!variant.spec.a_k_major) variant.transpose_a = 0;
    if (!variant.spec.b_k_major) variant.transpose_b = 0;
    const int64_t limit = target.device.shared_bytes();
    while (variant.stages > 2 && variant.SharedBytes() > limit) --variant.stages;
    if (variant.SharedBytes() > limit) continue;
    for (const int split_k : SplitsFor(variant)) {
      variant.split_k = split_k;
      by_estimate.emplace(EstimateOf(variant), variant);
    }
  }
  std::vector<Choices> list;
  for (const auto& [estimate, choices] : by_estimate) {
    if (list.size() == kMostCandidates || estimate > kMostSlowdown * by_estimate.begin()->first) {
      break;
    }
    list.push_back(choices);
  }
  return list;
}

}  // namespace gemmtune::f32
