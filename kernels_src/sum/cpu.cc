#include "kernels_src/sum/params.cuh"
#include "ops/sum.h"

#include <algorithm>
#include <set>

#include "kernels_src/families.h"
#include "kernels_src/framework/cpu_family.h"

namespace gemmtune::cpu {
namespace {

// With more results than this, there are enough to share out, and partial sums would take much
// memory.
constexpr int64_t kMostResultsToSplit = 1 << 16;
constexpr double kCyclesPerRun = 6;

bool SumsInnermost(const Reduction& sum) { return sum.IsSummed(sum.rank - 1); }

class SumFamily final : public PlainFamily {
 public:
  SumFamily() : PlainFamily("cpu_sum", v1::OPERATION_SUM, "kernels_src/sum/cpu.cu") {}

  double Estimate(const Target& target, const Config& config) const override {
    const Reduction sum = *Reduction::Of(target.problem);
    const int64_t inner = sum.extents[sum.rank - 1];
    const int64_t width = std::min<int64_t>(inner, config.at("block_n"));
    const int64_t pieces = sum.Results() / (SumsInnermost(sum) ? 1 : width);
    const double per_element = 1.0 / Vectors::Of(target.device).lanes +
                               kCyclesPerRun / (SumsInnermost(sum) ? inner : width);
    const double blocks = std::min<int64_t>(config.at("blocks"), pieces) * config.at("split_k");
    return Micros(target, per_element * sum.Elements(), blocks);
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    const Reduction sum = *Reduction::Of(target.problem);
    const int64_t splits = config.at("split_k");
    v1::Plan plan;
    const auto add_launch = [&](const char* entry, int64_t blocks, int64_t parts) {
      v1::Launch& launch = AddLaunch(plan, entry);
      *launch.add_grid() = Constant(blocks);
      *launch.add_grid() = Constant(parts);
      launch.set_shared_bytes(config.at("block_n") * int64_t{2 * sizeof(float)});
      const auto& [rows, second, third, fourth, fifth] = sum.extents;
      AddParams(launch, sums::CpuParams{.x = v1::SLOT_A,
                                        .out = v1::SLOT_OUT,
                                        .parts = splits > 1 ? InWorkspace(0) : v1::Pointer(),
                                        .extents = {FromRows(), second, third, fourth, fifth},
                                        .rank = sum.rank,
                                        .first_summed = sum.first_summed,
                                        .block_n = config.at("block_n"),
                                        .splits = splits});
    };
    add_launch("cpu_sum", config.at("blocks"), splits);
    if (splits == 1) return plan;

    add_launch("cpu_sum_reduce_partials", 1, 1);
    const int64_t bytes = splits * sum.Results() * int64_t{sizeof(float)};
    *plan.mutable_workspace_bytes() =
        sum.first_summed ? Constant(bytes) : FromRows(1, bytes / sum.extents[0]);
    return plan;
  }

 private:
  std::vector<Config> CandidatesFor(const Target& target) const override {
    const Reduction sum = *Reduction::Of(target.problem);
    const bool wide = !SumsInnermost(sum) && sum.extents[sum.rank - 1] > 256;
    std::vector<Config> configs;
    for (const int block_n : std::set{256, wide ? 2048 : 256}) {
      for (const int ways : std::set{1, Threads(target), 4 * Threads(target)}) {
        configs.push_back({{"blocks", ways}, {"split_k", 1}, {"block_n", block_n}});
        if (ways > 1 && sum.Results() <= kMostResultsToSplit) {
          configs.push_back({{"blocks", 1}, {"split_k", ways}, {"block_n", block_n}});
        }
      }
    }
    return configs;
  }
};

}  // namespace
}  // namespace gemmtune::cpu

const gemmtune::Family& gemmtune::CpuSumFamily() { return Instance<cpu::SumFamily>(); }
