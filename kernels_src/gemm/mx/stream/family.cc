// The host's side of stream.cu.
#include <algorithm>
#include <cmath>

#include "kernels_src/families.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/mx/family.h"

namespace gemmtune {
namespace mx::stream {
namespace {

constexpr int kLeastCopyBytes = 8;

// The parameters, which docs/internals/mx.md describes.
struct Choices {
  int block_m = 0;
  int warp_n = 0;
  int stages = 0;
  int split_k = 0;
  int prefetch = 0;
};

// This matches element_panel.cuh and device/scale_panel.cuh.
int64_t PanelsBytes(int64_t rows, int block_bytes) {
  const int row_bytes = kStepBlocks * block_bytes;
  return rows * (row_bytes + (row_bytes % 128 == 0 ? 16 : 0)) + RoundUp(rows, 16) * 2 * kStepBlocks;
}

struct Variant : FamilyContext, Choices {
  static constexpr const char* kName = "mx_stream";
  // With more tokens, dequantizing the weights again for every tile of them cannot win.
  static constexpr int64_t kMostTokens = 128;
  static constexpr auto kParameters = ParametersOf<Choices>({{"block_m", &Choices::block_m},
                                                             {"warp_n", &Choices::warp_n},
                                                             {"stages", &Choices::stages},
                                                             {"split_k", &Choices::split_k},
                                                             {"prefetch", &Choices::prefetch}});

  static std::vector<Variant> List(const FamilyContext& context);

  int64_t Steps() const { return CeilDiv(KBlocks(), kStepBlocks); }
  int TeamsOfBlock() const { return kWarps / split_k; }
  int64_t BlocksAlongM() const { return CeilDiv(MostRows(), block_m); }
  int64_t Teams() const { return BlocksAlongN() * TeamsOfBlock(); }

  // Enough for the weights, and then more until every multiprocessor has the same number.
  int64_t BlocksAlongN() const {
    const auto blocks_for = [&](int64_t team_rows) {
      return CeilDiv(spec.n, team_rows * TeamsOfBlock());
    };
    const int64_t even = RoundUp(blocks_for(warp_n) * BlocksAlongM(), Multiprocessors());
    return std::min(even / BlocksAlongM(), blocks_for(kStripRows));
  }

  int64_t RingBytes() const {
    return stages *
           (PanelsBytes(warp_n, WeightBlockBytes()) + PanelsBytes(block_m, TokenBlockBytes()));
  }

  // A warp's accumulators take the place of its ring.
  int64_t SharedBytes() const {
    return kWarps * std::max(RingBytes(), int64_t{block_m} * (warp_n + 4) * 4);
  }

  // The accumulators, the dequantized tokens, the scales, two tiles as they are packed, and the
  // rest.
  int Registers() const {
    return block_m * warp_n / kWarpThreads + 2 * block_m + warp_n / kStripRows +
           WeightBlockBytes() + 36;
  }

  int ResidentBlocks() const {
    return Registers() <= 128 && SharedBytes() <= portable::SharedBytesOfEach(target.device, 2) ? 2
                                                                                                : 1;
  }

  std::optional<Skip> Check() const { return CheckAlignment(CopyBytes(), kLeastCopyBytes); }

  double Estimate() const;
  friend double EstimateOf(const Variant& variant) { return variant.Estimate(); }
  friend std::vector<Source> SourcesOf(const Variant& variant) { return {variant.KernelSource()}; }
  friend v1::Plan PlanOf(const Variant& variant) { return variant.MakePlan(); }

  Source KernelSource() const {
    return EmbeddedKernel("kernels_src/gemm/mx/stream/stream.cu",
                          {{"TYPE", spec.b.element},
                           {"WEIGHT_ONLY", !spec.a.has_block_scales()},
                           {"BLOCK_M", block_m},
                           {"WARP_N", warp_n},
                           {"STAGES", stages},
                           {"COPY_BYTES", CopyBytes()},
                           {"RESIDENT_BLOCKS", ResidentBlocks()}});
  }

  v1::Plan MakePlan() const {
    v1::Plan plan;
    v1::Launch& launch = portable::AddGpuLaunch(plan, target.device, kName, kWarps * kWarpThreads);
    *launch.add_grid() = Constant(BlocksAlongN());
    *launch.add_grid() = FromRows(block_m);
    launch.set_shared_bytes(SharedBytes());
    portable::SetCarveout(launch, v1::CARVEOUT_SHARED);
    AddParams(launch, Params{.operands = KernelOperands(),
                             .team_rows = spec.n / Teams(),
                             .longer_teams = spec.n % Teams(),
                             .log2_split = portable::Log2(split_k),
                             .prefetch_blocks =
                                 std::min(int64_t{prefetch} * split_k * kStepBlocks, KBlocks())});
    return plan;
  }
};

std::vector<Variant> Variant::List(const FamilyContext& context) {
  constexpr int kMostRegisters = 224;
  const int tokens = static_cast<int>(context.MostRows());
  const int block_m = tokens <= 32 ? tokens : tokens == 48 ? 24 : 32;
  const int most_prefetch = portable::HasDependentLaunch(context.target.device) ? 1 : 0;
  std::vector<Variant> variants;
  for (const int split_k : {8, 4, 2, 1}) {
    int64_t last_blocks = 0;
    for (int warp_n = kTileRows; warp_n <= 128; warp_n += kTileRows) {
      Variant variant{context, {.block_m = block_m, .warp_n = warp_n, .split_k = split_k}};
      // More rows that leave as many blocks would only be idle.
      if (std::exchange(last_blocks, variant.BlocksAlongN()) == variant.BlocksAlongN()) continue;
      if (split_k >= 2 * variant.Steps() || variant.Registers() > kMostRegisters) continue;
      for (variant.stages = 1; variant.stages <= (warp_n <= 32 ? 2 : 1); ++variant.stages) {
        if (variant.SharedBytes() > context.target.device.shared_bytes()) continue;
        for (variant.prefetch = 0; variant.prefetch <= most_prefetch; ++variant.prefetch) {
          variants.push_back(variant);
        }
      }
    }
  }
  return variants;
}

// The cycles were measured on an H200, where no other instruction is issued beside an mma.sync.
double Variant::Estimate() const {
  constexpr double kSchedulers = 4;
  constexpr double kLoadMicros = 0.7;
  constexpr double kBlockMicros = 0.9;  // A CTA takes this long to start and to add up.
  const double strips = static_cast<double>(block_m) / kStripRows;
  const double tiles = static_cast<double>(warp_n) / kTileRows;
  const double dequantize_strip = WeightBlockBytes() == 16 ? 85 : 120;
  const double mma = kSchedulers * kTileRows * kStripRows * 16 / arch.multiplications;
  const double step_cycles =
      tiles * (dequantize_strip * kTileRows / kStripRows + 8 * strips * mma) +
      strips * (!spec.a.has_block_scales() ? 40 : dequantize_strip);

  const double rounds = CeilDiv(BlocksAlongN() * CeilDiv(spec.m, block_m), Multiprocessors());
  const double block_steps = std::ceil(static_cast<double>(Steps()) * TeamsOfBlock() / kSchedulers);
  const double issue = rounds * block_steps * step_cycles / arch.cycles;
  const double latency =
      std::ceil(rounds / ResidentBlocks()) * CeilDiv(Steps(), split_k) * kLoadMicros / stages;
  const double memory = MemoryMicros(Teams());
  const double longest =
      std::pow(std::pow(issue, 6) + std::pow(latency, 6) + std::pow(memory, 6), 1.0 / 6);
  return portable::LaunchMicros(target.device) + rounds * kBlockMicros + longest +
         0.3 * (stages - 1) - 0.05 * prefetch;
}

}  // namespace
}  // namespace mx::stream

const Family& MxStreamFamily() { return Instance<mx::MxFamily<mx::stream::Variant>>(); }

}  // namespace gemmtune
