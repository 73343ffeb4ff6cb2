// The host's side of gemm.cu.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/gemm_parts.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/direct/params.cuh"
#include "ops/gemm_spec.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace direct {
namespace {

constexpr int kMostRows = 32;
// A group of more rows takes several tiles, each of which reads its weights.
constexpr int kRowsOfGroup = 8;
constexpr int64_t kMostBatches = 65535;  // A grid's limit along y.
constexpr size_t kMostCandidates = 32;

constexpr int kElementBytes = 2;
constexpr int kMostRegisters = 200;
constexpr int kAddressRegisters = 32;

struct Choices {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int warps = 0;
  int early = 0;
};

constexpr auto kParameters = ParametersOf<Choices>({{"block_m", &Choices::block_m},
                                                    {"block_n", &Choices::block_n},
                                                    {"block_k", &Choices::block_k},
                                                    {"warps", &Choices::warps},
                                                    {"early", &Choices::early}});

bool Suits(const Target& target, const GemmSpec& spec) {
  const v1::Alignment& align = target.problem.align();
  const bool has_few_rows = spec.grouped() ? spec.grouping == Grouping::kContiguous &&
                                                 spec.TypicalRowsOfOne() <= kRowsOfGroup
                                           : spec.m <= kMostRows;
  return NearestNvidiaArch(target.device) != nullptr && has_few_rows &&
         spec.batches <= kMostBatches && std::min(align.a(), align.b()) == kFullAlignment;
}

struct Variant : Choices {
  Variant(const Target& target, const Choices& choices)
      : Choices(choices), device(target.device), spec(*GemmSpec::Of(target.problem)) {}

  int Threads() const { return warps * 32; }
  int64_t Chunks() const { return spec.k / block_k; }
  int64_t Tiles() const { return TilesAcross(spec, block_n); }
  int64_t SharedBytes() const { return sizeof(float) * warps * block_m * (block_n | 4); }

  // A lane's share of a chunk, its accumulators and its addresses.
  int Registers() const {
    return (block_m + block_n) * block_k / 64 + block_m * block_n / 8 + kAddressRegisters;
  }

  int ResidentBlocks() const {
    return std::min(kRegisterFile / Registers(), NearestNvidiaArch(device)->resident_threads) /
           Threads();
  }

  // CTAs that are dealt to one SM start at the same place along K, and so find each other's tokens
  // in L1.
  int64_t Stagger() const { return CeilDiv(int64_t{1} << 32, int64_t{device.multiprocessors()}); }

  // Only the CTAs that the device holds at once can start, under PDL, before the previous kernel
  // has finished.
  int64_t PrefetchingBlocks() const {
    if (spec.constant_weights || spec.grouped() || !portable::HasDependentLaunch(device)) return 0;
    return int64_t{device.multiprocessors()} * ResidentBlocks() / spec.batches;
  }

  // The kernel masks nothing, and gives each warp a chunk at least.
  bool Fits() const {
    for (int part = 0; part < spec.parts(); ++part) {
      if (spec.Part(part).n < (spec.gated ? block_n / 2 : block_n)) return false;
    }
    return spec.k % block_k == 0 && Chunks() >= warps && Registers() <= kMostRegisters &&
           ResidentBlocks() > 0;
  }

  std::optional<Skip> Check() const {
    const double down = spec.grouped() ? MostTilesAlongM(spec, block_m) : 1;
    if (down * Tiles() <= std::numeric_limits<int32_t>::max()) return std::nullopt;
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has more tiles than a grid has blocks"};
  }

  const v1::Device& device;
  GemmSpec spec;
};

// A launch is bound by the memory's bandwidth, or by its latency in each of a warp's turns. The
// figures are fitted to an H200.
double EstimateOf(const Variant& variant) {
  constexpr double kLaunchMicros = 1.8;
  constexpr double kTurnMicros = 0.47;
  constexpr double kQueueMicros = 0.0094 / kKiB;  // Each byte that the SM awaits costs this.
  // This passes between one CTA's last load and the next's first.
  constexpr double kChangeMicros = 1.1;
  // The square of the tokens costs this many rows of weights: the more there are, the fewer stay in
  // L1.
  constexpr double kTokenCost = 0.0088;
  constexpr double kTokenCacheBytes = 160 * kKiB;  // This much is still there for later CTAs.

  const GemmSpec& spec = variant.spec;
  const double multiprocessors = variant.device.multiprocessors();
  const double blocks = variant.Tiles() * spec.TypicalTilesAlongM(variant.block_m);
  const double tokens = spec.TypicalRowsOfOne();
  const double resident = multiprocessors * variant.ResidentBlocks();
  const double waves = std::ceil(blocks / resident);
  const double row_bytes = spec.k * kElementBytes;

  const bool tokens_stay = spec.batches == 1 && tokens * row_bytes <= kTokenCacheBytes;
  const double readers = tokens_stay ? std::min(blocks, resident) : blocks;
  const double rows = blocks * variant.block_n + readers * kTokenCost * tokens * tokens;
  const double streaming = rows * row_bytes / NearestNvidiaArch(variant.device)->memory_bytes;

  // Finding its group costs a CTA about as much as two turns.
  const double turns =
      waves * (CeilDiv(variant.Chunks(), int64_t{variant.warps}) + (spec.grouped() ? 2 : 0));
  const double awaited_rows = std::ceil(blocks / multiprocessors) * (variant.block_n + tokens / 2);
  const double waiting = turns * kTurnMicros + awaited_rows * row_bytes * kQueueMicros;

  // A soft maximum, as each slows the other where they are close.
  return kLaunchMicros + std::sqrt(std::hypot(streaming * streaming, waiting * waiting)) +
         (waves - 1) * kChangeMicros / variant.ResidentBlocks();
}

std::vector<Source> SourcesOf(const Variant& variant) {
  const Source source = EmbeddedKernel("kernels_src/gemm/direct/gemm.cu",
                                       {{"TYPE", variant.spec.b.element},
                                        {"OUT_TYPE", variant.spec.out_type},
                                        {"GROUPED", variant.spec.grouped()},
                                        {"BLOCK_M", variant.block_m},
                                        {"BLOCK_N", variant.block_n},
                                        {"BLOCK_K", variant.block_k},
                                        {"WARPS", variant.warps},
                                        {"RESIDENT_BLOCKS", variant.ResidentBlocks()}});
  return {WithActivation(WithParts(source, variant.spec), variant.spec)};
}

v1::Plan PlanOf(const Variant& variant) {
  v1::Plan plan;
  v1::Launch& launch =
      portable::AddGpuLaunch(plan, variant.device, "direct_mma", variant.Threads());
  const GemmSpec& spec = variant.spec;
  *launch.add_grid() = spec.grouped() ? ForEachTileAlongM(spec, variant.block_m, variant.Tiles())
                                      : Constant(variant.Tiles());
  *launch.add_grid() = Constant(spec.grouped() ? 1 : spec.batches);
  launch.set_shared_bytes(variant.SharedBytes());
  portable::SetCarveout(launch, v1::CARVEOUT_L1);
  AddParams(launch, Params{.a = v1::SLOT_A,
                           .m = FromRows(),
                           .chunks = variant.Chunks(),
                           .stagger = variant.Stagger(),
                           .early = variant.early,
                           .prefetching_blocks = variant.PrefetchingBlocks(),
                           .constant_weights = spec.constant_weights,
                           .weights = GemmPartsOf(spec, variant.block_n),
                           .row_counts = v1::SLOT_ROW_COUNTS,
                           .groups = spec.batches,
                           .tiles_n = variant.Tiles()});
  return plan;
}

// Each turn waits for the memory once. Where there are few, some more warps can save a whole one.
std::vector<int> WarpCounts(int64_t chunks) {
  constexpr int kFewTurns = 3;
  std::vector<int> counts = {8, 4, 16};
  for (const int usual : {8, 4}) {
    const int64_t turns = CeilDiv(chunks, usual);
    if (turns < 2 || turns > kFewTurns) continue;
    if (const int64_t more = CeilDiv(chunks, turns - 1); more < 2 * usual) counts.push_back(more);
  }
  return counts;
}

class MmaFamily final : public TypedFamily<Variant> {
 public:
  MmaFamily()
      : TypedFamily("direct_mma",
                    {.inputs = {formats::kBf16, formats::kF16},
                     .results = {v1::DATA_TYPE_BF16, v1::DATA_TYPE_F16, v1::DATA_TYPE_F32},
                     .features = GemmSupport::kBatches | GemmSupport::kGroups | GemmSupport::kBias |
                                 GemmSupport::kActivation | GemmSupport::kResidual |
                                 GemmSupport::kGated | GemmSupport::kSeveralResults}) {}

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const override {
    if (!Suits(target, spec)) return {};
    const int block_m = spec.grouped() ? kRowsOfGroup : RowRange::Of(spec.m).most;
    std::vector<Config> configs;
    for (const int block_n : {16, 24, 8, 32}) {
      for (const int block_k : {128, 64, 256}) {
        for (const int warps : WarpCounts(spec.k / block_k)) {
          Variant variant(
              target, {.block_m = block_m, .block_n = block_n, .block_k = block_k, .warps = warps});
          if (!variant.Fits()) continue;
          configs.push_back(kParameters.ToConfig(variant));
          variant.early = portable::HasDependentLaunch(target.device);
          if (variant.early != 0) configs.push_back(kParameters.ToConfig(variant));
        }
      }
    }
    return RankedByEstimate(*this, target, std::move(configs), kMostCandidates);
  }

  Variant VariantOf(const Target& target, const Config& config) const override {
    return {target, kParameters.From(config)};
  }
};

}  // namespace
}  // namespace direct

const Family& DirectFamily() { return Instance<direct::MmaFamily>(); }

}  // namespace gemmtune
