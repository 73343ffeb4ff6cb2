// The host's side of wgmma.cu.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels_src/mx/families.h"
#include "kernels_src/mx/variant_family.h"
#include "kernels_src/parameters.h"
#include "kernels_src/plan_builder.h"
#include "kernels_src/portable/gpu.h"
#include "ops/problem.h"

namespace gemmtune {
namespace mx::wgmma {
namespace {

// As in settings.cuh, tokens.cuh and epilogue.cuh.
constexpr int kStepBlocks = 8;
constexpr int kStepElements = kStepBlocks * MxProduct::kBlock;
constexpr int kWarpUnits = 2;
constexpr int64_t kBarriersBytes = kKiB;
constexpr int64_t kScalesBytes = 256;

// The parameters, which docs/mx.md describes.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int warps = 0;
  int stages = 0;
  int split_k = 0;
  int prefetch = 0;
  int preload = 0;
  int overlap = 0;
};

struct Variant : Situation, Choices {
  static constexpr const char* kName = "mx_wgmma";
  // With more, expanding both operands once, in the workspace, costs less.
  static constexpr int64_t kMostTokens = 256;
  static constexpr auto kParameters = ParametersOf<Choices>({{"block_m", &Choices::block_m},
                                                             {"block_n", &Choices::block_n},
                                                             {"warps", &Choices::warps},
                                                             {"stages", &Choices::stages},
                                                             {"split_k", &Choices::split_k},
                                                             {"prefetch", &Choices::prefetch},
                                                             {"overlap", &Choices::overlap},
                                                             {"preload", &Choices::preload}});

  static std::vector<Variant> List(const Situation& situation);

  int Tiles() const { return block_n / kTileRows; }
  int Turns() const { return warps / Tiles(); }
  int Strips() const { return block_m / kStripRows; }
  int64_t Steps() const { return CeilDiv(KBlocks(), kStepBlocks); }
  int64_t BlockSteps() const { return CeilDiv(Steps(), split_k); }
  int64_t Clusters() const { return CeilDiv(product.n, block_n); }

  int WeightRowBytes() const { return kStepBlocks * WeightBlockBytes(); }
  int64_t TokenStepBytes() const { return int64_t{block_m} * kStepElements * 2; }
  int64_t RingsBytes() const {
    return (int64_t{kTileRows} * WeightRowBytes() + kScalesBytes) * warps * stages;
  }

  // Registers hold two blocks of eight warps.
  int ResidentBlocks() const { return warps <= 8 ? 2 : 1; }

  // As few phases as there is room for, of about equal length. Zero if none fits.
  int64_t PhaseSteps() const {
    const int64_t room = SharedBytesOfEach(ResidentBlocks()) - kBarriersBytes - RingsBytes();
    const int64_t most = std::min<int64_t>(room / TokenStepBytes(), kWarpUnits * warps / Strips());
    if (most >= BlockSteps()) return BlockSteps();
    if (most < Turns()) return 0;
    const int64_t phases = CeilDiv(BlockSteps(), most - most % Turns());
    return RoundUp(CeilDiv(BlockSteps(), phases), Turns());
  }

  int64_t SharedBytes() const {
    const int64_t parts = int64_t{warps} * block_m * kTileRows * int64_t{sizeof(float)};
    return PaddedSharedBytes(kBarriersBytes +
                             std::max(PhaseSteps() * TokenStepBytes() + RingsBytes(), parts));
  }

  std::optional<Skip> Check() const {
    const v1::Alignment& align = target.problem.align();
    return CheckAlignment(std::min(align.a(), align.b()), kFullAlignment);
  }

  double Estimate() const;

  Source KernelSource() const {
    return EmbeddedKernel("kernels_src/mx/wgmma/wgmma.cu", {{"TYPE", product.b_type},
                                                            {"WEIGHT_ONLY", product.weight_only},
                                                            {"BLOCK_M", block_m},
                                                            {"OVERLAP", overlap},
                                                            {"STAGES", stages}});
  }

  // As bytes. A row of a box of six-bit elements is too wide for a swizzle.
  v1::TensorMap MapOfWeights() const {
    v1::TensorMap map;
    *map.mutable_base() = PointerTo(v1::SLOT_B);
    map.set_element_bytes(1);
    for (const int64_t extent : {KBlocks() * WeightBlockBytes(), product.n, int64_t{1}}) {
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
    AddArgument(launch, MapOfWeights());
    AddOperands(launch);
    AddArguments(launch, Tiles(), Turns(), std::countr_zero(static_cast<unsigned>(split_k)),
                 BlockSteps(), PhaseSteps(), prefetch, preload);
    return plan;
  }
};

// Appends the ways to load a variant's tiles.
void AddLoadings(Variant variant, std::vector<Variant>& variants) {
  const int64_t warp_steps = CeilDiv(variant.BlockSteps(), variant.Turns());
  for (variant.overlap = 0; variant.overlap <= 1; ++variant.overlap)
    for (variant.stages = 2; variant.stages <= 3; ++variant.stages) {
      if (variant.PhaseSteps() == 0 || (variant.stages > 2 && variant.stages > warp_steps))
        continue;
      for (const int preload : {variant.product.constant_weights ? 1 : 0, 2})
        for (variant.prefetch = 0; variant.prefetch <= 2; ++variant.prefetch) {
          variant.preload = preload;
          if (variant.overlap == 1 || (preload != 2 && variant.prefetch == 1))
            variants.push_back(variant);
        }
    }
}

std::vector<Variant> Variant::List(const Situation& situation) {
  if (situation.target.device.arch() != "sm_90") return {};
  const int tokens = static_cast<int>(situation.MostRows());
  const int block_m = tokens <= 64 ? tokens : tokens == 96 ? 48 : 64;
  std::vector<Variant> variants;
  for (const auto& [block_n, warps] :
       {std::pair{64, 16}, {128, 16}, {256, 16}, {192, 12}, {64, 12}, {64, 8}, {128, 8}}) {
    for (const int split_k : {1, 2, 4, 8}) {
      const Variant variant{
          situation, {.block_m = block_m, .block_n = block_n, .warps = warps, .split_k = split_k}};
      const bool all_have_steps = (split_k - 1) * variant.BlockSteps() < variant.Steps();
      if (all_have_steps && variant.Tiles() % split_k == 0) AddLoadings(variant, variants);
    }
  }
  return variants;
}

double Variant::Estimate() const {
  constexpr double kSchedulers = 4;
  const double expand_strip = WeightBlockBytes() == 16 ? 175 : 240;
  const double step_cycles = std::max(2 * expand_strip, 8.0 * block_m) + 16 * Strips();
  const double token_cycles = Strips() * (product.weight_only ? 80 : expand_strip);
  const double block_cycles = BlockSteps() * (Tiles() * step_cycles + token_cycles) / kSchedulers;

  // Clusters of more than two leave some multiprocessors out.
  const int64_t usable = split_k > 2 ? Multiprocessors() * 10 / 11 : Multiprocessors();
  const int64_t token_tiles = CeilDiv(product.m, block_m);
  const double rounds = CeilDiv(Clusters() * split_k * token_tiles, usable);
  const double issue = rounds * block_cycles / arch.cycles;
  const double memory = MemoryMicros(Clusters());
  const double longest = std::pow(std::pow(issue, 6) + std::pow(memory, 6), 1.0 / 6);
  const double block = 0.3 + 0.6 * CeilDiv(BlockSteps(), PhaseSteps()) + (split_k > 1 ? 0.2 : 0);
  return portable::LaunchMicros(target.device) + std::ceil(rounds / ResidentBlocks()) * block +
         longest;
}

}  // namespace
}  // namespace mx::wgmma

const Family& MxWgmmaFamily() {
  static const mx::VariantFamily<mx::wgmma::Variant> family;
  return family;
}

}  // namespace gemmtune
