// The candidates of many_rows.cu.
#include "kernels_src/hopper/families.h"
#include "kernels_src/hopper/product_family.h"

namespace gemmtune {
namespace hopper {
namespace {

constexpr int kLeastRows = 65;
constexpr int kMostUsefulStages = 10;
constexpr int kMostSumRegisters = 192;

void AddGrids(Variant variant, std::vector<Choices>& list) {
  variant.stages = std::min(variant.StagesFor(1), kMostUsefulStages);
  if (variant.ping_pong == 0) list.push_back(variant);  // Ping-pong needs several tiles a block.
  variant.persistent = 1;
  list.push_back(variant);
  if (variant.grouped() || variant.tma == 0) return;
  const int usual = variant.band;
  for (const int band : {usual / 2, usual * 2}) {
    variant.band = band;
    if (variant.product.m > std::min(band, usual)) list.push_back(variant);
  }
}

void AddLoaders(const Variant& tile, std::vector<Choices>& list) {
  AddGrids(tile, list);
  Variant other = tile;
  other.cluster_n = 2;
  if (tile.product.n > tile.block_n) AddGrids(other, list);
  other.cluster_n = 1;
  other.cluster_m = 2;
  if (!tile.grouped() && tile.product.m > tile.block_m) AddGrids(other, list);
  other.cluster_m = 1;
  other.tma = 0;
  if (tile.block_n % 64 == 0) AddGrids(other, list);
}

class ManyRows final : public ProductFamily {
 public:
  ManyRows() : ProductFamily(Rows::kTokens) {}

  std::string name() const override { return "hopper_many_rows"; }

 private:
  std::vector<Choices> List(const Situation& situation) const override {
    std::vector<Choices> list;
    if (situation.TypicalRows() < kLeastRows) return list;
    for (const auto& [block_m, ping_pong] : {std::pair{128, 0}, {256, 0}, {128, 1}, {64, 1}}) {
      if (block_m >= situation.product.m + 128) continue;
      // Widths that are not powers of two can fill the last wave.
      for (int block_n = block_m == 64 ? 128 : 32; block_n <= 256; block_n += 16) {
        const Variant tile{
            situation,
            {.block_m = block_m, .block_n = block_n, .warps = 8, .ping_pong = ping_pong}};
        if (tile.SumRegisters() <= kMostSumRegisters && block_n < situation.product.n + 64) {
          AddLoaders(tile, list);
        }
      }
    }
    return list;
  }
};

}  // namespace
}  // namespace hopper

const Family& HopperManyRowsFamily() {
  static const hopper::ManyRows family;
  return family;
}

}  // namespace gemmtune
