#include "kernels_src/gemm/cpu/tiled_family.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/steps/lowering.h"

namespace gemmtune::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr double kCyclesPerTile = 200;

// A shorter K split does not pay for a second launch.
constexpr int64_t kLeastSplitDepth = 2048;
// This many elements of split-K partials are worth waking a thread for.
constexpr int64_t kSumsOfThread = 1 << 16;

// If there are fewer tiles than threads, this split-K factor gives all threads equal work.
int UsefulSplit(const GemmSpec& spec, const Tiling& tiling, int threads) {
  const int64_t tiles =
      spec.batches * CeilDiv(spec.m, tiling.block_m) * CeilDiv(spec.n, tiling.block_n);
  if (spec.grouped() || tiles >= threads) return 1;
  const int64_t most = spec.k / std::max<int64_t>(kLeastSplitDepth, tiling.block_k);
  return static_cast<int>(std::clamp<int64_t>(most, 1, threads / std::gcd(tiles, threads)));
}

int64_t AddingThreads(const GemmSpec& spec, int split_k, int threads) {
  const int64_t rows = spec.batches * spec.m;
  return std::min({CeilDiv(rows * spec.n * split_k, kSumsOfThread), rows, int64_t{threads}});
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

v1::Integer Tiling::MostTiles(const GemmSpec& spec) const {
  return ForEachTileAlongM(spec, block_m, CeilDiv(spec.n, block_n));
}

Params Tiling::ParamsOf(const GemmSpec& spec, const View& parts, int split_k) const {
  return {GemmParamsOf(spec),
          {.grouping = static_cast<int>(spec.grouping),
           .block_m = block_m,
           .block_n = block_n,
           .block_k = block_k,
           .parts = parts,
           .split_k = split_k}};
}

TiledFamily::TiledFamily(std::string name)
    : GemmFamily(
          std::move(name),
          {.inputs = {formats::kBf16, formats::kF16, formats::kF32, formats::kFp8Rowwise},
           .results = {v1::DATA_TYPE_BF16, v1::DATA_TYPE_F16, v1::DATA_TYPE_F32},
           .features = GemmSupport::kAnyLayout | GemmSupport::kBatches | GemmSupport::kBias |
                       GemmSupport::kActivation | GemmSupport::kGroups | GemmSupport::kPrecise}) {}

std::vector<Config> TiledFamily::Enumerate(const Target& target, const GemmSpec& spec) const {
  if (target.device.backend() != v1::BACKEND_CPU) return {};
  std::vector<Config> configs;
  for (Config& config : CandidatesFor(spec, Vectors::Of(target.device))) {
    config["split_k"] = 1;
    configs.push_back(config);
    config["split_k"] = UsefulSplit(spec, Tiling::Of(config), Threads(target));
    if (config.at("split_k") > 1 && config.at("persistent") == 0) configs.push_back(config);
  }
  return configs;
}

double TiledFamily::Estimate(const Target& target, const Config& config) const {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  const Tiling tiling = Tiling::Of(config);
  const Vectors vectors = Vectors::Of(target.device);
  const int64_t all_rows = spec.TypicalRowsOfOne();
  const int64_t rows = std::min<int64_t>(all_rows, tiling.block_m);
  const int64_t columns = std::min<int64_t>(spec.n, tiling.block_n);
  const int split_k = config.at("split_k");
  const int64_t depth = CeilDiv(spec.k, split_k);

  // Accumulators go through memory once for each block of K.
  const double sum_cycles = 2.0 * rows * columns / vectors.lanes * CeilDiv(depth, tiling.block_k);
  const double tile_cycles =
      kCyclesPerTile + sum_cycles + depth * CyclesPerStep(tiling, rows, columns, vectors);
  // Tiles at the edges count for the part of them that is filled.
  const double tiles = 1.0 * split_k * spec.batches * all_rows / rows * spec.n / columns;
  const int threads = Threads(target);
  const double rounds = (std::ceil(tiles / threads) + std::max(tiles / threads, 1.0)) / 2;
  // A vector of one split-K partial takes about four cycles to fetch from another core and add.
  const double adding_cycles = 4.0 * (split_k - 1) * spec.TypicalRows() * spec.n / vectors.lanes /
                               AddingThreads(spec, split_k, threads);
  return (rounds * tile_cycles + adding_cycles) / kCyclesPerMicro +
         (tiles > 1 ? kWakeThreadsMicros : 0);
}

v1::Plan TiledFamily::MakePlan(const Target& target, const Config& config) const {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  const Tiling tiling = Tiling::Of(config);
  const int split_k = config.at("split_k");
  const int64_t pitch = RoundUp(spec.n, Vectors::Of(target.device).lanes) * kFloatBytes;
  const View parts = {InWorkspace(0), Constant(pitch), FromRows(1, spec.batches * pitch)};

  v1::Plan plan;
  v1::Launch& launch = AddLaunch(plan, name());
  v1::Integer& blocks = *launch.add_grid() = tiling.MostTiles(spec);
  if (config.at("persistent") != 0) blocks.set_cap(target.device.multiprocessors());
  *launch.add_grid() = Constant(split_k);
  launch.set_shared_bytes(ScratchFloats(tiling) * kFloatBytes);
  AddParams(launch, tiling.ParamsOf(spec, split_k > 1 ? parts : View(), split_k));
  if (split_k == 1) return plan;

  v1::Launch& adding = AddLaunch(plan, "cpu_reduce_partials");
  *adding.add_grid() = Constant(AddingThreads(spec, split_k, Threads(target)));
  AddParams(adding, tiling.ParamsOf(spec, parts, split_k));
  *plan.mutable_workspace_bytes() = FromRows(1, split_k * spec.batches * pitch);
  return plan;
}

Source TiledFamily::SourceAt(const std::string& path, const Target& target, const Config& config) {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  return WithActivation(EmbeddedKernel(path, {{"IN_TYPE", spec.b.element},
                                              {"OUT_TYPE", spec.out_type},
                                              {"LANES", Vectors::Of(target.device).lanes},
                                              {"MICRO_M", config.at("micro_m")},
                                              {"MICRO_N", config.at("micro_n")}}),
                        spec);
}

}  // namespace gemmtune::cpu
