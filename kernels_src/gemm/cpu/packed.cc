#include <array>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/gemm/cpu/tiled_family.h"

namespace gemmtune::cpu {
namespace {

// block_m, block_n and block_k. The first is the default.
constexpr std::array<std::array<int, 3>, 12> kBlocks = {{{128, 128, 128},
                                                         {1024, 256, 256},
                                                         {512, 512, 256},
                                                         {512, 256, 256},
                                                         {512, 128, 512},
                                                         {256, 256, 256},
                                                         {256, 128, 256},
                                                         {128, 64, 256},
                                                         {64, 256, 64},
                                                         {64, 64, 64},
                                                         {32, 64, 128},
                                                         {32, 32, 32}}};

// The longest block_k, and a cache line more, so that a strip's rows do not share a cache's sets.
constexpr int kStripPitch = 512 + 16;
// The most rows that a strip has room for, in either layout.
constexpr int kStripRows = 16;

// Three quarters of the registers hold accumulators, unless a shorter tile would waste far fewer
// rows.
int MicroRows(const GemmSpec& spec, Vectors vectors) {
  const int tall = vectors.registers * 3 / 8;
  const int low = vectors.registers / 4;
  const int64_t rows = spec.TypicalRowsOfOne();
  return RoundUp(rows, low) * 9 <= RoundUp(rows, tall) * 8 ? low : tall;
}

std::optional<Skip> CheckTilesDivide(const GemmSpec& spec, const Config& config) {
  if (config.at("masked") != 0) return std::nullopt;
  if (auto skip = CheckDivides("N", spec.n, config, "block_n")) return skip;
  return CheckDivides("K", spec.k, config, "block_k");
}

class PackedFamily final : public TiledFamily {
 public:
  PackedFamily() : TiledFamily("cpu_packed") {}

  std::optional<Skip> Check(const Target& target, const Config& config) const override {
    return CheckTilesDivide(*GemmSpec::Of(target.problem), config);
  }

  std::vector<Source> Sources(const Target& target, const Config& config) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    Source source = SourceAt("kernels_src/gemm/cpu/packed.cu", target, config);
    source.definitions.insert({{"A_K_MAJOR", std::to_string(spec.a_k_major)},
                               {"B_K_MAJOR", std::to_string(spec.b_k_major)},
                               {"MASKED", std::to_string(config.at("masked"))},
                               {"STRIP_PITCH", std::to_string(kStripPitch)},
                               {"STRIP_ROWS", std::to_string(kStripRows)}});
    return {source};
  }

 private:
  // Masking gains nothing where the tile divides the shape, so it is offered only elsewhere.
  std::vector<Config> CandidatesFor(const GemmSpec& spec, Vectors vectors) const override {
    std::vector<Config> configs;
    for (const auto& [m, n, k] : kBlocks) {
      const Tiling tiling = {m, n, k, MicroRows(spec, vectors), 2 * vectors.lanes};
      for (const bool persistent : {false, true}) {
        Config config = tiling.ToConfig(persistent);
        config["masked"] = 0;
        configs.push_back(config);
        if (!CheckTilesDivide(spec, config)) continue;
        config["masked"] = 1;
        configs.push_back(config);
      }
    }
    return configs;
  }

  int64_t ScratchFloats(const Tiling& tiling) const override {
    const int64_t strip = kStripRows * kStripPitch;
    const int64_t panels = tiling.block_n * (tiling.block_k + 1);
    const int64_t sums = RoundUp(tiling.block_m, tiling.micro_m) * tiling.block_n;
    return strip + panels + sums;
  }

  // Two multiply-adds a cycle, and about a cycle to fetch and pack each element.
  double CyclesPerStep(const Tiling& tiling, int64_t rows, int64_t columns,
                       Vectors vectors) const override {
    const int64_t sums = RoundUp(rows, tiling.micro_m) * RoundUp(columns, tiling.micro_n);
    return sums / (2.0 * vectors.lanes) + 0.75 * (rows + columns);
  }
};

}  // namespace
}  // namespace gemmtune::cpu

const gemmtune::Family& gemmtune::CpuPackedFamily() { return Instance<cpu::PackedFamily>(); }
