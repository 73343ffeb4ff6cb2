// The space that the Ampere family offers. Only a tile and `realign` choose a binary.
#include <algorithm>
#include <array>
#include <set>

#include "kernels_src/gemm/sm80/variant.h"
#include "ops/row_range.h"

namespace gemmtune::ampere {
namespace {

struct TileShape {
  int block_m;
  int block_n;
  int step_bytes;
  int warps;
  int warps_k;
};

// A tile with fewer weight rows has a longer step, which its warps share. That spreads a small N
// over the device without a second launch.
constexpr std::array<TileShape, 20> kTileShapes = {{
    {8, 16, 1024, 8, 8},  {8, 32, 512, 8, 8},    {8, 64, 256, 8, 4},   {8, 128, 128, 4, 1},
    {16, 16, 1024, 8, 8}, {16, 32, 512, 8, 8},   {16, 64, 256, 8, 4},  {16, 128, 128, 4, 1},
    {32, 32, 512, 8, 8},  {32, 64, 256, 8, 4},   {32, 128, 128, 4, 1}, {64, 64, 128, 4, 2},
    {64, 64, 256, 8, 4},  {64, 128, 128, 4, 1},  {64, 128, 128, 8, 2}, {128, 64, 128, 4, 1},
    {128, 128, 64, 4, 1}, {128, 128, 128, 4, 1}, {128, 256, 64, 8, 1}, {128, 256, 128, 8, 1},
}};

constexpr int kLeastStepsOfSplit = 2;
constexpr int kMostParts = 256;
// More accumulators leave no registers to gather unaligned chunks in.
constexpr int kMostSumsOfDirectLoads = 64;

// The narrowest tiles that hold all of a GEMM's rows, and those that share them out.
bool SuitsRows(const FamilyContext& context, int block_m) {
  const int64_t most = RowRange::Of(context.spec.m).most;
  if (block_m >= 2 * most) return false;
  if (!context.grouped()) return block_m >= std::min<int64_t>(most, 32);
  const int64_t rows = context.TypicalRows();
  return block_m <= std::max<int64_t>(4 * rows, 8) && block_m >= std::min<int64_t>(rows, 64);
}

// Those that leave room for one to four CTAs on an SM.
std::set<int> StageCounts(const Variant& variant) {
  const int enough =
      std::clamp<int64_t>(variant.StepsOfSplit() + 1, kLeastStages, variant.MostStages());
  std::set<int> counts;
  for (int blocks = 1; blocks <= variant.MostResidentBlocks(); ++blocks) {
    const int stages = std::min(variant.StagesFor(blocks), enough);
    if (stages >= kLeastStages) counts.insert(stages);
  }
  return counts;
}

// Returns the split-K factors: one, and those that come closest to filling each SM with one to four
// CTAs. No split is empty.
std::set<int> Splits(const Variant& whole) {
  std::set<int> splits = {1};
  if (whole.grouped()) return splits;
  const int64_t steps = whole.StepsOfSplit();
  const int64_t most = std::min<int64_t>(steps / kLeastStepsOfSplit, kMostParts);
  for (const int blocks : {1, 2, 3, 4}) {
    const auto filling =
        static_cast<int64_t>(blocks * whole.Multiprocessors() / whole.TypicalBlocks());
    const int64_t parts = std::min(filling, most);
    if (parts > 1) splits.insert(CeilDiv(steps, CeilDiv(steps, parts)));
  }
  return splits;
}

void AddGrids(Variant variant, std::vector<Choices>& list) {
  for (const int split : Splits(variant)) {
    variant.split_k = split;
    for (const int stages : StageCounts(variant)) {
      variant.stages = stages;
      variant.persistent = 0;
      list.push_back(variant);
      variant.persistent = 1;
      // The FP8 operations always offer both.
      const bool differs =
          variant.TypicalBlocks() > variant.Multiprocessors() * variant.ResidentBlocks();
      if (split == 1 && (differs || variant.fp8())) list.push_back(variant);
    }
  }
}

}  // namespace

std::vector<Choices> ListCandidates(const FamilyContext& context) {
  std::vector<Choices> list;
  for (const TileShape& shape : kTileShapes) {
    if (!SuitsRows(context, shape.block_m)) continue;
    Variant variant{context,
                    {.block_m = shape.block_m,
                     .block_n = shape.block_n,
                     .block_k = shape.step_bytes / context.ElementBytes(),
                     .warps = shape.warps,
                     .warps_k = shape.warps_k}};
    const bool aligned = variant.HasAlignedInputs();
    if (aligned || variant.AccumulatorRegisters() <= kMostSumsOfDirectLoads)
      AddGrids(variant, list);
    variant.realign = 1;
    if (!aligned && !context.quantized.has_value()) AddGrids(variant, list);
  }
  return list;
}

}  // namespace gemmtune::ampere
