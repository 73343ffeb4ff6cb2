// The host's side of gemm.cu.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "kernels_src/families.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/gemm_parts.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/mixed_input.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/mixed/params.cuh"
#include "kernels_src/steps/lowering.h"
#include "kernels_src/steps/reduce.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace mixed {
namespace {

// With more rows, dequantizing the weights once is cheaper than doing so for each tile.
constexpr int kMostRows = 256;
constexpr int kMostTokens = 64;
constexpr size_t kMostCandidates = 40;
constexpr int kMostRegisters = 232;

struct Choices {
  int block_m = 0;
  int block_n = 0;
  int warps = 0;
  int warps_k = 0;
  int stages = 0;
  int split_k = 1;
  int prefetch = 1;
};

constexpr auto kParameters = ParametersOf<Choices>({{"block_m", &Choices::block_m},
                                                    {"block_n", &Choices::block_n},
                                                    {"warps", &Choices::warps},
                                                    {"warps_k", &Choices::warps_k},
                                                    {"stages", &Choices::stages},
                                                    {"split_k", &Choices::split_k},
                                                    {"prefetch", &Choices::prefetch}});

struct Variant : Choices {
  Variant(const Target& on, const Choices& choices)
      : Choices(choices),
        target(on),
        arch(*NearestNvidiaArch(on.device)),
        spec(*GemmSpec::Of(on.problem)) {}

  int Threads() const { return warps * kWarpThreads; }
  int WarpsN() const { return warps / warps_k; }
  int WarpRows() const { return block_n / WarpsN(); }
  int TurnElements() const { return kLineBytes * 8 / BitsOf(spec.b.element); }
  int64_t TurnsOfSplit() const { return CeilDiv(CeilDiv(spec.k, TurnElements()), split_k); }
  int64_t Rounds() const { return CeilDiv(TurnsOfSplit(), warps_k); }
  int64_t TilesAlongN() const { return TilesAcross(spec, block_n); }
  double TypicalBlocks() const {
    return spec.TypicalTilesAlongM(block_m) * TilesAlongN() * split_k;
  }

  // See ring.cuh.
  int64_t WarpStageBytes() const {
    const int scale_rows = WarpRows() / (spec.b.scale.rows == 1 ? 1 : kTileRows);
    return WarpRows() * kLineBytes +
           RoundUp(TurnElements() / kPackingStep * scale_rows * StepScaleBytes(spec.b), kLineBytes);
  }

  int64_t SharedBytes() const {
    const int64_t stage =
        block_m * (TurnElements() * 2 + kTokenPadding) + WarpsN() * WarpStageBytes();
    return warps_k *
           std::max<int64_t>(stages * stage, sizeof(float) * block_m * (block_n + kPartialPadding));
  }

  // A lane holds its accumulators, a step's codes and scales, two mma.sync's tokens, and addresses.
  int Registers() const {
    const int sums = block_m * WarpRows() / kWarpThreads * (ScalesSums(spec, block_m) ? 2 : 1);
    return sums + WarpRows() / 8 * (BitsOf(spec.b.element) + 2) + WarpRows() / 2 + block_m * 5 / 8 +
           48;
  }

  int BlocksThatRegistersHold() const {
    return std::min(kRegisterFile / static_cast<int>(RoundUp(Registers(), 8)),
                    arch.resident_threads) /
           static_cast<int>(RoundUp(warps, 4) * kWarpThreads);
  }

  int ResidentBlocks() const {
    return std::min<int>(BlocksThatRegistersHold(),
                         portable::BlocksThatFit(target.device, SharedBytes()));
  }

  // The epilogue has a thread for each row. No team and no K split is without work, and no tile is
  // twice as wide as it need be.
  bool Fits() const {
    return (!spec.gated || WarpsN() % 2 == 0) && block_n <= Threads() &&
           Registers() <= kMostRegisters && ResidentBlocks() > 0 &&
           (warps_k == 1 || warps_k <= TurnsOfSplit()) &&
           (split_k - 1) * TurnsOfSplit() * TurnElements() < spec.k &&
           block_n < 2 * std::max<int64_t>(spec.n, 4 * kTileRows);
  }

  // Whether a CTA knows its weights while the previous kernel is still running.
  bool StartsEarly() const {
    return portable::HasDependentLaunch(target.device) && !spec.grouped();
  }

  Lowering Lowered() const { return {.target = target, .partials = split_k}; }

  std::optional<Skip> Check() const {
    const double down = MostTilesAlongM(spec, block_m);
    if (down * TilesAlongN() <= std::numeric_limits<int32_t>::max()) return std::nullopt;
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has more tiles than a grid has blocks"};
  }

  const Target& target;
  const NvidiaArch& arch;
  GemmSpec spec;
};

// A launch is bound by memory, or on its busiest SM by the path from L2, by instruction issue, by
// the tensor cores or by latency. The figures come from counting, and are not fitted.
double EstimateOf(const Variant& variant) {
  constexpr double kLaunchMicros = 2;
  constexpr double kL2BytesOfCycle = 48;
  constexpr double kSchedulers = 4;
  constexpr double kOtherInstructions = 25;  // Each step of each tile also takes these.

  const GemmSpec& spec = variant.spec;
  const NvidiaArch& arch = variant.arch;
  const double tokens = std::min<double>(variant.block_m, spec.TypicalRowsOfOne());
  const double load = std::ceil(variant.TypicalBlocks() / variant.target.device.multiprocessors());
  const double waves = std::ceil(load / variant.ResidentBlocks());
  const double depth = 1.0 * variant.Rounds() * variant.warps_k * variant.TurnElements();
  const double tile_steps = depth / kPackingStep * variant.block_n / kTileRows;
  const double instructions = DequantizingInstructions(spec, variant.block_m) + kOtherInstructions +
                              variant.block_m * (1 + 1.0 * kTileRows / variant.WarpRows());
  const double bytes = depth * (variant.block_n * BitsOf(spec.b.element) / 8.0 + 2 * tokens);

  double sum = 0;
  for (const double limit :
       {spec.Cost().bytes / arch.memory_bytes, load * bytes / kL2BytesOfCycle / arch.cycles,
        load * tile_steps * instructions / kSchedulers / arch.cycles,
        load * depth * variant.block_n * variant.block_m / arch.multiplications / arch.cycles,
        waves * tile_steps * instructions / variant.warps * kCyclesOfLoneInstruction / arch.cycles,
        waves * CeilDiv(variant.Rounds(), variant.stages) * portable::kLoadMicros}) {
    sum += limit * limit * limit;
  }
  return kLaunchMicros + std::cbrt(sum) +
         (waves - 1) * portable::kLoadMicros / variant.ResidentBlocks() +
         variant.Lowered().Estimate();
}

std::vector<Source> SourcesOf(const Variant& variant) {
  const GemmSpec& spec = variant.spec;
  const Source source =
      EmbeddedKernel("kernels_src/gemm/mixed/gemm.cu",
                     {{"TYPE", spec.a.element},
                      {"OUT_TYPE", variant.split_k > 1 ? v1::DATA_TYPE_F32 : spec.out_type},
                      {"GROUPED", spec.grouped()},
                      {"BLOCK_M", variant.block_m},
                      {"WARP_TILES", variant.WarpRows() / kTileRows},
                      {"WARPS_N", variant.WarpsN()},
                      {"WARPS_K", variant.warps_k},
                      {"STAGES", variant.stages},
                      {"WARP_STAGE_BYTES", variant.WarpStageBytes()},
                      {"RESIDENT_BLOCKS", variant.ResidentBlocks()}});
  return variant.Lowered().Sources(
      {WithMixedInput(WithParts(source, spec), spec, variant.block_m)});
}

void AddGemm(const Variant& variant, v1::Plan& plan, const Inputs& inputs, const View& out) {
  const GemmSpec& spec = variant.spec;
  const v1::Device& device = variant.target.device;
  v1::Launch& launch = portable::AddGpuLaunch(plan, device, "mixed_mma", variant.Threads());
  *launch.add_grid() = ForEachTileAlongM(spec, variant.block_m, variant.TilesAlongN());
  *launch.add_grid() = Constant(variant.split_k);
  launch.set_shared_bytes(variant.SharedBytes());
  portable::SetCarveout(launch, v1::CARVEOUT_SHARED);
  GemmParts weights = GemmPartsOf(spec, variant.block_n);
  weights.parts[0].out = out;
  AddParams(launch,
            Params{.a = inputs.a,
                   .m = FromRows(),
                   .k = spec.k,
                   .tiles_m = FromRows(variant.block_m),
                   .tiles_n = variant.TilesAlongN(),
                   .split_turns = variant.TurnsOfSplit(),
                   .prefetching_blocks =
                       variant.StartsEarly()
                           ? device.multiprocessors() * variant.ResidentBlocks() / variant.split_k
                           : 0,
                   .prefetch = variant.prefetch,
                   .row_counts = v1::SLOT_ROW_COUNTS,
                   .groups = spec.batches,
                   .weights = weights});
}

v1::Plan PlanOf(const Variant& variant) {
  return variant.Lowered().Plan(std::bind_front(AddGemm, variant));
}

// The narrowest tile that holds a GEMM's rows, or most groups', and one that shares out many rows.
std::set<int> TokenTiles(const GemmSpec& spec) {
  const int64_t most = RowRange::Of(spec.m).most;
  const int64_t rows =
      spec.grouped() ? std::min(most, RowRange::Of(2 * spec.TypicalRowsOfOne()).most) : most;
  return {static_cast<int>(std::min<int64_t>(rows, kMostTokens)),
          static_cast<int>(std::min<int64_t>(rows, kMostTokens / 2))};
}

// Adds the tile with each ring that differs, whole and with K split until the device is full.
void AddGrids(Variant variant, std::vector<Config>& configs) {
  const int filling =
      CanReduce(variant.spec)
          ? static_cast<int>(variant.target.device.multiprocessors() / variant.TypicalBlocks())
          : 1;
  for (const int split : std::set{1, std::max(filling, 1)}) {
    variant.split_k = split;
    for (const int stages : {2, 3, 4, 6}) {
      variant.stages = stages;
      for (const int prefetch : std::set{1, variant.StartsEarly() ? stages : 1}) {
        variant.prefetch = prefetch;
        if (variant.Fits()) configs.push_back(kParameters.ToConfig(variant));
      }
      if (stages >= variant.Rounds()) break;
    }
  }
}

class MmaFamily final : public TypedFamily<Variant> {
 public:
  MmaFamily()
      : TypedFamily("mixed_mma", support::MixedInput(GemmSupport::kResidual | GemmSupport::kGated |
                                                     GemmSupport::kSeveralResults)) {}

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const override {
    if (NearestNvidiaArch(target.device) == nullptr || spec.TypicalRowsOfOne() > kMostRows)
      return {};
    std::vector<Config> configs;
    for (const int block_m : TokenTiles(spec)) {
      for (const auto& [warps_n, warps_k] : {std::pair{1, 4},
                                             {1, 8},
                                             {1, 16},
                                             {2, 2},
                                             {2, 4},
                                             {2, 8},
                                             {3, 4},
                                             {4, 1},
                                             {4, 2},
                                             {4, 4},
                                             {7, 1},
                                             {7, 2},
                                             {8, 1}}) {
        for (const int tiles : {1, 2, 3}) {
          AddGrids({target,
                    {.block_m = block_m,
                     .block_n = warps_n * tiles * kTileRows,
                     .warps = warps_n * warps_k,
                     .warps_k = warps_k}},
                   configs);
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
}  // namespace mixed

const Family& MixedMmaFamily() { return Instance<mixed::MmaFamily>(); }

}  // namespace gemmtune
