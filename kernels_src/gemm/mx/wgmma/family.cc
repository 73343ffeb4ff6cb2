// The host's side of wgmma.cu.
#include <algorithm>
#include <cmath>

#include "kernels_src/families.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/mx/family.h"
#include "ops/problem.h"

namespace gemmtune {
namespace mx::wgmma {
namespace {

constexpr int kStepElements = kStepBlocks * formats::kMxScale.k;
constexpr int64_t kScalesBytes = 256;  // A ScalePanel takes this much.

// The parameters, which docs/internals/mx.md describes.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int warps = 0;
  int split_k = 0;
  int prefetch = 0;
  int stagger = 0;
};

struct Variant : FamilyContext, Choices {
  static constexpr const char* kName = "mx_wgmma";
  // With more, dequantizing both operands once, in the workspace, costs less.
  static constexpr int64_t kMostTokens = 256;
  static constexpr auto kParameters = ParametersOf<Choices>({{"block_m", &Choices::block_m},
                                                             {"block_n", &Choices::block_n},
                                                             {"warps", &Choices::warps},
                                                             {"split_k", &Choices::split_k},
                                                             {"prefetch", &Choices::prefetch},
                                                             {"stagger", &Choices::stagger}});

  static std::vector<Variant> List(const FamilyContext& context);

  int Tiles() const { return block_n / kTileRows; }
  int Turns() const { return warps / Tiles(); }
  int Strips() const { return block_m / kStripRows; }
  int64_t Steps() const { return CeilDiv(KBlocks(), kStepBlocks); }
  int64_t BlockSteps() const { return CeilDiv(Steps(), split_k); }
  int64_t Clusters() const { return CeilDiv(spec.n, block_n); }

  int WeightRowBytes() const { return kStepBlocks * WeightBlockBytes(); }
  int64_t TokenStepBytes() const { return int64_t{block_m} * kStepElements * 2; }
  int64_t RingsBytes() const {
    return (int64_t{kTileRows} * WeightRowBytes() + kScalesBytes) * warps * kStages;
  }

  // Registers hold two blocks of eight warps.
  int ResidentBlocks() const { return warps <= 8 ? 2 : 1; }

  // As few phases as there is room for, of about equal length. Zero if none fits.
  int64_t PhaseSteps() const {
    const int64_t room = portable::SharedBytesOfEach(target.device, ResidentBlocks()) -
                         kBarriersBytes - RingsBytes();
    const int64_t most = std::min<int64_t>(room / TokenStepBytes(), kWarpUnits * warps / Strips());
    if (most >= BlockSteps()) return BlockSteps();
    if (most < Turns()) return 0;
    const int64_t phases = CeilDiv(BlockSteps(), most - most % Turns());
    return RoundUp(CeilDiv(BlockSteps(), phases), Turns());
  }

  int64_t SharedBytes() const {
    const int64_t parts = int64_t{warps} * block_m * kTileRows * int64_t{sizeof(float)};
    return kBarriersBytes + std::max(PhaseSteps() * TokenStepBytes() + RingsBytes(), parts);
  }

  std::optional<Skip> Check() const { return CheckAlignment(CopyBytes(), kFullAlignment); }

  double Estimate() const;
  friend double EstimateOf(const Variant& variant) { return variant.Estimate(); }
  friend std::vector<Source> SourcesOf(const Variant& variant) { return {variant.KernelSource()}; }
  friend v1::Plan PlanOf(const Variant& variant) { return variant.MakePlan(); }

  Source KernelSource() const {
    return EmbeddedKernel("kernels_src/gemm/mx/wgmma/wgmma.cu",
                          {{"TYPE", spec.b.element},
                           {"WEIGHT_ONLY", !spec.a.has_block_scales()},
                           {"BLOCK_M", block_m}});
  }

  // As bytes. A row of a box of six-bit elements is too wide for a swizzle.
  v1::TensorMap MapOfWeights() const {
    v1::TensorMap map;
    *map.mutable_base() = PointerTo(v1::SLOT_B);
    map.set_element_bytes(1);
    for (const int64_t extent : {KBlocks() * WeightBlockBytes(), spec.n, int64_t{1}}) {
      *map.add_extents() = Constant(extent);
    }
    *map.add_strides() = PitchOf(v1::SLOT_B);
    *map.add_strides() = Constant(0);
    for (const int extent : {WeightRowBytes(), kTileRows, 1}) map.add_box(extent);
    map.set_swizzle_bytes(WeightRowBytes() == 128 ? 128 : 0);
    return map;
  }

  v1::Plan MakePlan() const {
    v1::Plan plan;
    v1::Launch& launch = portable::AddGpuLaunch(plan, target.device, kName, warps * kWarpThreads);
    *launch.add_grid() = Constant(Clusters() * split_k);
    *launch.add_grid() = FromRows(block_m);
    if (split_k > 1) launch.add_cluster(split_k);
    launch.set_shared_bytes(SharedBytes());
    portable::SetCarveout(launch, v1::CARVEOUT_SHARED);
    AddParams(launch, Params{.weights = MapOfWeights(),
                             .operands = KernelOperands(),
                             .tiles = Tiles(),
                             .turns = Turns(),
                             .log2_split = portable::Log2(split_k),
                             .block_steps = BlockSteps(),
                             .phase_steps = PhaseSteps(),
                             .prefetch = prefetch,
                             .stagger = stagger});
    return plan;
  }
};

std::vector<Variant> Variant::List(const FamilyContext& context) {
  if (context.target.device.arch() != "sm_90") return {};
  const int tokens = static_cast<int>(context.MostRows());
  const int block_m = tokens <= 64 ? tokens : tokens == 96 ? 48 : 64;
  std::vector<Variant> variants;
  for (const auto& [block_n, warps] :
       {std::pair{64, 16}, {128, 16}, {256, 16}, {192, 12}, {64, 8}, {128, 8}}) {
    for (const int split_k : {1, 2, 4, 8}) {
      Variant variant{context,
                      {.block_m = block_m, .block_n = block_n, .warps = warps, .split_k = split_k}};
      const bool all_have_steps = (split_k - 1) * variant.BlockSteps() < variant.Steps();
      if (!all_have_steps || variant.Tiles() % split_k != 0 || variant.PhaseSteps() == 0) continue;
      for (variant.stagger = 0; variant.stagger <= 1; ++variant.stagger) {
        for (variant.prefetch = 0; variant.prefetch <= 1; ++variant.prefetch) {
          variants.push_back(variant);
        }
      }
    }
  }
  return variants;
}

// The cycles are a scheduler's for one warp's step, and were measured on an H200.
double Variant::Estimate() const {
  constexpr double kSchedulers = 4;
  const double strip_cycles = WeightBlockBytes() == 16 ? 200 : 270;
  const double step_cycles = 2 * strip_cycles + 55 * Strips();
  const double token_cycles = Strips() * (!spec.a.has_block_scales() ? 250 : strip_cycles + 90);
  const double block_cycles = BlockSteps() * (Tiles() * step_cycles + token_cycles) / kSchedulers;

  // Clusters of more than two leave some multiprocessors out.
  const int64_t usable = split_k > 2 ? Multiprocessors() * 10 / 11 : Multiprocessors();
  const double rounds = CeilDiv(Clusters() * split_k * CeilDiv(spec.m, block_m), usable);
  const double waves = std::ceil(rounds / ResidentBlocks());
  const double waits = warps * rounds / waves < 16 ? 1.15 : 1;  // That no other warp fills.
  const double issue = waits * rounds * block_cycles / arch.cycles;
  const double longest =
      std::pow(std::pow(issue, 6) + std::pow(MemoryMicros(Clusters()), 6), 1.0 / 6);

  // With two blocks on a multiprocessor, one's setting up is mostly hidden.
  const double block = (ResidentBlocks() == 1 ? 0.6 : 0.2) +
                       0.6 * CeilDiv(BlockSteps(), PhaseSteps()) + (split_k > 1 ? 0.2 : 0);
  return portable::LaunchMicros(target.device) + waves * block + longest;
}

}  // namespace
}  // namespace mx::wgmma

const Family& MxWgmmaFamily() { return Instance<mx::MxFamily<mx::wgmma::Variant>>(); }

}  // namespace gemmtune
