#include <algorithm>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/gemm/cpu/tiled_family.h"

namespace gemmtune::cpu {
namespace {

// With more rows than this, packing B always pays.
constexpr int kMostRows = 16;

class DotFamily final : public TiledFamily {
 public:
  DotFamily() : TiledFamily("cpu_dot") {}

  std::vector<Source> Sources(const Target& target, const Config& config) const override {
    return {SourceAt("kernels_src/gemm/cpu/dot.cu", target, config)};
  }

 private:
  std::vector<Config> CandidatesFor(const GemmSpec& spec, Vectors vectors) const override {
    const int64_t rows = spec.TypicalRowsOfOne();
    if (!spec.a_k_major || !spec.b_k_major || rows > kMostRows) return {};
    const int micro_m = rows <= 2 ? static_cast<int>(rows) : 4;
    const int micro_n = std::min(vectors.registers / 2 / micro_m, 4);
    std::vector<Config> configs;
    for (const int block_n : {256, 64}) {
      for (const int block_k : {4096, 1024}) {
        const Tiling tiling = {kMostRows, block_n, block_k, micro_m, micro_n};
        for (const bool persistent : {false, true}) configs.push_back(tiling.ToConfig(persistent));
      }
    }
    return configs;
  }

  int64_t ScratchFloats(const Tiling& tiling) const override {
    const int64_t packed_a = tiling.block_m * (tiling.block_k + 16);
    const int64_t sums = tiling.block_m * tiling.block_n;
    return packed_a + sums;
  }

  // Each multiply-add loads an operand, so there are fewer than two a cycle.
  double CyclesPerStep(const Tiling& tiling, int64_t rows, int64_t columns,
                       Vectors vectors) const override {
    const int64_t sums = RoundUp(rows, tiling.micro_m) * columns;
    return sums / (1.3 * vectors.lanes) + 0.25 * (rows + columns);
  }
};

}  // namespace
}  // namespace gemmtune::cpu

const gemmtune::Family& gemmtune::CpuDotFamily() { return Instance<cpu::DotFamily>(); }
