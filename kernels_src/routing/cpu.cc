#include <set>

#include "kernels_src/families.h"
#include "kernels_src/framework/cpu_family.h"
#include "kernels_src/routing/params.cuh"
#include "ops/index_shuffle.h"

namespace gemmtune::cpu {
namespace {

constexpr double kCyclesPerScore = 3;

class ShuffleFamily final : public PlainFamily {
 public:
  ShuffleFamily()
      : PlainFamily("cpu_shuffle", v1::OPERATION_INDEX_SHUFFLE, "kernels_src/routing/cpu.cu") {}

  double Estimate(const Target& target, const Config& config) const override {
    const Shuffle shuffle = *Shuffle::Of(target.problem);
    const double blocks = config.at("blocks");
    return Micros(target, kCyclesPerScore * shuffle.tokens * shuffle.experts, blocks) +
           Micros(target, blocks * blocks * shuffle.experts, blocks);
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    const Shuffle shuffle = *Shuffle::Of(target.problem);
    const int64_t blocks = config.at("blocks");
    const int64_t row_of_counts = shuffle.experts * int64_t{sizeof(int32_t)};
    v1::Plan plan;
    *plan.mutable_workspace_bytes() =
        FromRows(1, shuffle.top_k * int64_t{sizeof(uint16_t)}, blocks * row_of_counts);
    for (const char* entry : {"cpu_shuffle_pick", "cpu_shuffle_place"}) {
      v1::Launch& launch = AddLaunch(plan, entry);
      *launch.add_grid() = Constant(blocks);
      launch.set_shared_bytes(row_of_counts);
      AddParams(launch, routing::CpuParams{.scores = v1::SLOT_A,
                                           .pitch = PitchOf(v1::SLOT_A),
                                           .valid_tokens = v1::SLOT_VALID_TOKENS,
                                           .counts = v1::SLOT_OUT,
                                           .expert_indices = v1::SLOT_EXPERT_INDICES,
                                           .token_indices = v1::SLOT_TOKEN_INDICES,
                                           .block_counts = InWorkspace(0),
                                           .picks = InWorkspace(blocks * row_of_counts),
                                           .tokens = FromRows(),
                                           .experts = shuffle.experts,
                                           .top_k = shuffle.top_k,
                                           .expert_start = ScalarAt(Shuffle::kExpertStart),
                                           .expert_end = ScalarAt(Shuffle::kExpertEnd)});
    }
    return plan;
  }

 private:
  std::vector<Config> CandidatesFor(const Target& target) const override {
    std::vector<Config> configs;
    for (const int blocks : std::set{1, Threads(target), 4 * Threads(target)}) {
      configs.push_back({{"blocks", blocks}});
    }
    return configs;
  }
};

}  // namespace
}  // namespace gemmtune::cpu

const gemmtune::Family& gemmtune::CpuShuffleFamily() { return Instance<cpu::ShuffleFamily>(); }
