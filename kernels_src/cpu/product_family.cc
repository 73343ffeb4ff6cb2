#include "kernels_src/cpu/product_family.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels_src/embedded.h"
#include "kernels_src/plan_builder.h"

namespace gemmtune::cpu {
namespace {

constexpr double kCyclesPerTile = 200;

// How many tiles there can be, given the call's rows.
v1::Integer MostTiles(const Product& product, const Tiling& tiling) {
  const int64_t column_tiles = CeilDiv(product.n, tiling.block_n);
  if (product.grouping != Grouping::kStacked) {
    return FromRows(tiling.block_m, column_tiles * product.batches);
  }
  // Each boundary between groups may cut a tile in two.
  return FromRows(tiling.block_m, column_tiles, column_tiles * (product.batches - 1));
}

}  // namespace

Vectors Vectors::Of(const v1::Device& device) {
  const auto has = [&](const char* name) {
    return absl::c_linear_search(device.cpu_features(), name);
  };
  if (has("avx512f")) return {.lanes = 16, .registers = 32};
  if (has("avx") || has("avx2")) return {.lanes = 8, .registers = 16};
  return {.lanes = 4, .registers = device.arch() == "x86_64" ? 16 : 32};
}

Tiling Tiling::Of(const Config& config) {
  return {config.at("block_m"), config.at("block_n"), config.at("block_k"), config.at("micro_m"),
          config.at("micro_n")};
}

Config Tiling::ToConfig(bool persistent) const {
  return {{"block_m", block_m}, {"block_n", block_n}, {"block_k", block_k},
          {"micro_m", micro_m}, {"micro_n", micro_n}, {"persistent", persistent}};
}

int64_t TypicalRowsOfOne(const Product& product) {
  return CeilDiv(product.TypicalRows(), product.batches);
}

std::vector<Config> ProductFamily::Candidates(const Target& target) const {
  const std::optional<Product> product = Product::Of(target.problem);
  if (target.device.backend() != v1::BACKEND_CPU || !product) return {};
  return CandidatesFor(*product, Vectors::Of(target.device));
}

double ProductFamily::Estimate(const Target& target, const Config& config) const {
  const Product product = *Product::Of(target.problem);
  const Tiling tiling = Tiling::Of(config);
  const Vectors vectors = Vectors::Of(target.device);
  const int64_t all_rows = TypicalRowsOfOne(product);
  const int64_t rows = std::min<int64_t>(all_rows, tiling.block_m);
  const int64_t columns = std::min<int64_t>(product.n, tiling.block_n);

  // Sums go through memory once for each block of K.
  const double sum_cycles =
      2.0 * rows * columns / vectors.lanes * CeilDiv(product.k, tiling.block_k);
  const double tile_cycles =
      kCyclesPerTile + sum_cycles + product.k * CyclesPerStep(tiling, rows, columns, vectors);
  // Tiles at the edges count for the part of them that is filled.
  const double tiles = 1.0 * product.batches * all_rows / rows * product.n / columns;
  const int threads = std::max(target.device.multiprocessors(), 1);
  const double rounds = (std::ceil(tiles / threads) + std::max(tiles / threads, 1.0)) / 2;
  return rounds * tile_cycles / kCyclesPerMicro + (tiles > 1 ? kWakeThreadsMicros : 0);
}

v1::Plan ProductFamily::MakePlan(const Target& target, const Config& config) const {
  const Product product = *Product::Of(target.problem);
  const Tiling tiling = Tiling::Of(config);
  v1::Plan plan;
  v1::Launch& launch = AddLaunch(plan, name());
  v1::Integer& blocks = *launch.add_grid() = MostTiles(product, tiling);
  if (config.at("persistent") != 0) blocks.set_cap(target.device.multiprocessors());
  launch.set_shared_bytes(ScratchFloats(tiling) * int64_t{sizeof(float)});
  for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT}) AddOperand(launch, slot);
  AddArguments(launch, product.bias ? PointerTo(v1::SLOT_BIAS) : v1::Pointer(), 0, 0);
  for (const v1::Slot slot : {v1::SLOT_A_SCALE, v1::SLOT_B_SCALE}) AddOperand(launch, slot);
  AddArguments(launch, PointerTo(v1::SLOT_ROW_COUNTS), FromRows(), product.n, product.k,
               product.batches, static_cast<int64_t>(product.grouping),
               int64_t{product.zero_unused_rows}, tiling.block_m, tiling.block_n, tiling.block_k);
  return plan;
}

Source ProductFamily::SourceAt(const std::string& path, const Target& target,
                               const Config& config) const {
  return {.name = name(),
          .text = EmbeddedSource(path),
          .definitions = {{"IN_TYPE", std::to_string(target.problem.dtype())},
                          {"OUT_TYPE", std::to_string(target.problem.out_dtype())},
                          {"LANES", std::to_string(Vectors::Of(target.device).lanes)},
                          {"MICRO_M", std::to_string(config.at("micro_m"))},
                          {"MICRO_N", std::to_string(config.at("micro_n"))}}};
}

}  // namespace gemmtune::cpu
