// The candidates of gpu.cu, and its launches.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels_src/families.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/routing/params.cuh"
#include "ops/index_shuffle.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace portable {
namespace {

using routing::kWordBits;

constexpr size_t kMostShuffleCandidates = 48;
constexpr int kMostLanes = 32;
constexpr int64_t kScanBytes = 256;  // The static shared memory of scan.cuh.
constexpr int kClearThreads = 256;
constexpr double kMemsetMicros = 2;

// The parameter `clear`: what zeroes the counters. With kNone, there are none.
enum Clear { kNone = 0, kMemset = 1, kKernel = 2 };

struct Variant {
  const Target& target;
  Shuffle shuffle;

  // The parameters, which docs/internals/portable.md describes.
  int values = 0;
  int threads = 0;
  int alone = 0;
  int clear = kNone;

  int Vector() const {
    return std::gcd<int64_t>(target.problem.align().a() / BytesOf(shuffle.type), shuffle.experts);
  }
  int Lanes() const { return PowerOfTwoFrom(CeilDiv(shuffle.experts, values)); }
  int Teams() const { return threads / Lanes(); }
  // The tokens that a word of the bitmap stands for.
  int Chunk() const { return alone != 0 ? kWordBits : std::min(Teams(), kWordBits); }
  int64_t MostTokens() const { return RowRange::Of(shuffle.tokens).most; }
  int64_t MostChunks() const { return CeilDiv(MostTokens(), Chunk()); }

  int64_t SharedBytes() const {
    return sizeof(uint32_t) * shuffle.experts * (alone != 0 ? MostChunks() + 1 : 1);
  }

  // One for each word of an expert's row, if that leaves room for every expert's block at once.
  int PlacingThreads() const {
    const int64_t sharing = CeilDiv(shuffle.experts, target.device.multiprocessors());
    const int64_t room = std::max<int64_t>(kMostThreads / PowerOfTwoFrom(sharing), kLeastThreads);
    return std::clamp<int64_t>(PowerOfTwoFrom(MostChunks()), kLeastThreads, room);
  }

  std::optional<Skip> Check() const {
    return CheckSharedBytes(target.device, SharedBytes() + kScanBytes, "one block's bitmap");
  }
};

constexpr auto kShuffleParameters = ParametersOf<Variant>({{"values", &Variant::values},
                                                           {"threads", &Variant::threads},
                                                           {"alone", &Variant::alone},
                                                           {"clear", &Variant::clear}});

// The time of `threads` on one multiprocessor, which each pick for a token, once loaded.
double PickingMicros(const Variant& variant, double threads) {
  constexpr double kShuffleCycles = 25;
  const double rounds = variant.shuffle.top_k + (variant.shuffle.top_k > 1 ? 2 : 1);
  const double shuffles = rounds * Log2(variant.Lanes());
  const double instructions = 60 + variant.values * (8 + 1.5 * rounds) + 3 * shuffles;
  return std::hypot(instructions * threads / kIntegerLanes,
                    3 * instructions + shuffles * kShuffleCycles) /
         kCyclesPerMicro;
}

// The time of a block that scans `words` and writes out `picks`.
double EmittingMicros(double words, double picks, int threads) {
  return (500 + std::ceil(words / threads) * 80 + words / 4 + picks) / kCyclesPerMicro;
}

double EstimateOf(const Variant& variant) {
  const Shuffle& shuffle = variant.shuffle;
  const v1::Device& device = variant.target.device;
  const double launch = LaunchMicros(device);
  const double picks = static_cast<double>(shuffle.tokens) * shuffle.top_k;
  const double chunks = CeilDiv(shuffle.tokens, variant.Chunk());
  if (variant.alone != 0) {
    const double passes = CeilDiv(shuffle.tokens, variant.Teams());
    return launch + passes * (kLoadMicros + PickingMicros(variant, variant.threads)) +
           EmittingMicros(chunks * shuffle.experts, picks, variant.threads);
  }
  const double multiprocessors = device.multiprocessors();
  const double load = std::ceil(chunks / multiprocessors);
  const double picking = std::ceil(load * variant.threads / kResidentThreads) * kLoadMicros +
                         PickingMicros(variant, load * variant.threads) +
                         load * shuffle.experts / kCyclesPerMicro;
  const double placing =
      kLoadMicros / 2 + EmittingMicros(chunks, picks / shuffle.experts, variant.PlacingThreads());
  // Counters spare the picking blocks a scan.
  const double counting = variant.clear == kNone     ? 0.2
                          : variant.clear == kKernel ? launch
                                                     : kMemsetMicros;
  return 2 * launch + counting + picking + placing;
}

std::vector<Source> SourcesOf(const Variant& variant) {
  return {EmbeddedKernel("kernels_src/routing/gpu.cu", {{"TYPE", variant.shuffle.type},
                                                        {"VECTOR", variant.Vector()},
                                                        {"VALUES", variant.values},
                                                        {"TOP_K", variant.shuffle.top_k}})};
}

// Every kernel of gpu.cu has the same parameters.
v1::Launch& AddKernel(v1::Plan& plan, const Variant& variant, const std::string& entry,
                      const v1::Integer& blocks, int threads) {
  v1::Launch& launch = AddGpuLaunch(plan, variant.target.device, entry, threads);
  *launch.add_grid() = blocks;
  SetCarveout(launch, v1::CARVEOUT_L1);
  AddParams(launch, routing::GpuParams{.scores = v1::SLOT_A,
                                       .pitch = PitchOf(v1::SLOT_A),
                                       .valid_tokens = v1::SLOT_VALID_TOKENS,
                                       .counts = v1::SLOT_OUT,
                                       .expert_indices = v1::SLOT_EXPERT_INDICES,
                                       .token_indices = v1::SLOT_TOKEN_INDICES,
                                       .entries = InWorkspace(0),
                                       .tokens = FromRows(),
                                       .experts = variant.shuffle.experts,
                                       .expert_start = ScalarAt(Shuffle::kExpertStart),
                                       .expert_end = ScalarAt(Shuffle::kExpertEnd),
                                       .thread_bits = Log2(threads),
                                       .lane_bits = Log2(variant.Lanes()),
                                       .chunk = variant.Chunk(),
                                       .chunks = FromRows(variant.Chunk()),
                                       .counters = variant.clear != kNone});
  return launch;
}

v1::Plan PlanOf(const Variant& variant) {
  const int64_t experts = variant.shuffle.experts;
  v1::Plan plan;
  if (variant.alone != 0) {
    AddKernel(plan, variant, "shuffle_alone", Constant(1), variant.threads)
        .set_shared_bytes(variant.SharedBytes());
    return plan;
  }
  if (variant.clear == kMemset) {
    v1::Memset& memset = *plan.add_steps()->mutable_memset();
    *memset.mutable_target() = PointerTo(v1::SLOT_OUT);
    *memset.mutable_bytes() = Constant(experts * sizeof(int32_t));
  } else if (variant.clear == kKernel) {
    AddKernel(plan, variant, "shuffle_clear", Constant(1), kClearThreads);
  }
  v1::Launch& pick =
      AddKernel(plan, variant, "shuffle_pick", FromRows(variant.Chunk()), variant.threads);
  pick.set_shared_bytes(variant.SharedBytes());
  if (variant.clear == kMemset) pick.set_dependent(false);  // Only a kernel can signal.
  AddKernel(plan, variant, "shuffle_place", Constant(experts), variant.PlacingThreads());
  *plan.mutable_workspace_bytes() =
      FromRows(variant.Chunk(), experts * int64_t{sizeof(routing::Entry)});
  return plan;
}

void AddGrids(Variant variant, std::vector<Config>& list) {
  const int64_t enough = PowerOfTwoFrom(std::max(variant.MostTokens() * variant.Lanes(),
                                                 variant.MostChunks() * variant.shuffle.experts));
  for (variant.threads = kLeastThreads; variant.threads <= kMostThreads; variant.threads *= 2) {
    const bool least = variant.threads == kLeastThreads;
    variant.alone = 1;
    variant.clear = kNone;
    if ((least || variant.threads <= enough) &&
        (variant.threads == kMostThreads || 4 * variant.threads >= enough)) {
      list.push_back(kShuffleParameters.ToConfig(variant));
    }
    variant.alone = 0;
    if ((variant.Teams() > kWordBits && !least) || variant.Teams() < kWordBits / 8) continue;
    for (const Clear clear : {kNone, kMemset, kKernel}) {
      variant.clear = clear;
      list.push_back(kShuffleParameters.ToConfig(variant));
    }
  }
}

class PortableShuffle final : public TypedFamily<Variant, Family> {
 public:
  std::string name() const override { return "portable_shuffle"; }

  std::vector<Config> Candidates(const Target& target) const override {
    const std::optional<Shuffle> shuffle = Shuffle::Of(target.problem);
    if (!shuffle.has_value() || !Serves(target.device)) return {};
    std::vector<Config> list;
    for (const int values : {8, 16, 32}) {
      const Variant variant{target, *shuffle, values, kLeastThreads, /*alone=*/1};
      const bool half_idle = values > 8 && values >= 2 * shuffle->experts;
      if (variant.Lanes() <= kMostLanes && !half_idle) AddGrids(variant, list);
    }
    return RankedByEstimate(*this, target, std::move(list), kMostShuffleCandidates);
  }

 private:
  Variant VariantOf(const Target& target, const Config& config) const override {
    return kShuffleParameters.From(config, {target, *Shuffle::Of(target.problem)});
  }
};

}  // namespace
}  // namespace portable

const Family& PortableShuffleFamily() { return Instance<portable::PortableShuffle>(); }

}  // namespace gemmtune
