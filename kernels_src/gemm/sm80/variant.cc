#include "kernels_src/gemm/sm80/variant.h"

#include <algorithm>
#include <limits>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"

namespace gemmtune::ampere {
namespace {

constexpr int kMostResidentBlocks = 4;
// These hold addresses, edges and the epilogue's factors.
constexpr int kOtherRegisters = 40;
constexpr int kScalingRegisters = 24;  // These serve scales, a grouped schedule and widening.
constexpr int kGatheringRegisters = 32;

// A warp's share of a tile has no more tokens than this, and if the tile allows no fewer weight
// rows.
constexpr int kMostWarpTokens = 64;
constexpr int kLeastWarpRows = 32;

}  // namespace

FamilyContext FamilyContext::Of(const Target& target) {
  const NvidiaArch& arch = *NearestNvidiaArch(target.device);
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  if (!spec.dequantizes()) return {target, arch, spec};
  const bool quantizes = spec.may_quantize && spec.b.element == v1::DATA_TYPE_E4M3 &&
                         !spec.b.has_block_scales() && arch.capability >= kLeastFp8Capability &&
                         !arch.widens_fp8();
  return {target, arch, quantizes ? QuantizedSpec(spec) : DequantizedSpec(spec), spec};
}

WarpGrid Variant::Warps() const {
  const int across_tile = warps / warps_k;
  const int least_m = std::max(block_m / kMostWarpTokens, 1);
  const int n = std::min(across_tile / least_m, std::max(block_n / kLeastWarpRows, 1));
  return {.m = across_tile / n, .n = n, .k = warps_k};
}

Loads Variant::LoadsOf(v1::Slot slot) const {
  const bool weights = slot == v1::SLOT_B;
  if (quantized.has_value() && (weights || quantized->a.has_scales() || quantized->b.prepacked))
    return Loads::kWholeChunks;
  const int alignment = weights ? target.problem.align().b() : target.problem.align().a();
  if (alignment < kFullAlignment) {
    if (realign != 0) return Loads::kWholeChunks;  // The copy's rows are filled up with zeros.
    return alignment >= 4 ? Loads::kWords : Loads::kElements;
  }
  const bool k_major = weights ? spec.b_k_major : spec.a_k_major;
  if (!k_major && !weights) return Loads::kChunks;  // M differs from call to call.
  const int64_t row_bytes = (k_major ? spec.k : spec.n) * ElementBytes();
  return row_bytes % kFullAlignment == 0 ? Loads::kWholeChunks : Loads::kChunks;
}

bool Variant::HasAlignedInputs() const {
  return std::min(LoadsOf(v1::SLOT_A), LoadsOf(v1::SLOT_B)) >= Loads::kChunks;
}

// The epilogue keeps accumulators where the stages were: see device/epilogue.cuh.
int64_t Variant::SharedBytes() const {
  const WarpGrid grid = Warps();
  const int64_t sums = int64_t{grid.k} * (block_m / grid.m) * (block_n + 4);
  return std::max<int64_t>(stages * StageBytes(), sums * sizeof(float));
}

int Variant::StagesFor(int blocks) const {
  return std::min<int>(portable::SharedBytesOfEach(target.device, blocks) / StageBytes(),
                       MostStages());
}

int Variant::MostResidentBlocks() const {
  const WarpGrid grid = Warps();
  const int two_slices = (block_m / grid.m + block_n / grid.n) / 2;
  const int registers = AccumulatorRegisters() + two_slices + kOtherRegisters +
                        (spec.b.has_row_scales() ? kScalingRegisters : 0) +
                        (HasAlignedInputs() ? 0 : kGatheringRegisters);
  int blocks = std::clamp(kRegisterFile / (Threads() * registers), 1, kMostResidentBlocks);
  while (blocks > 1 && StagesFor(blocks) < kLeastStages) --blocks;
  return blocks;
}

int Variant::ResidentBlocks() const {
  return std::clamp<int>(portable::BlocksThatFit(target.device, SharedBytes()), 1,
                         MostResidentBlocks());
}

std::optional<Skip> Variant::Check() const {
  if (auto skip = portable::CheckSharedBytes(target.device, SharedBytes())) return skip;
  const double blocks = MostTilesAlongM(spec, block_m) * TilesAlongN() * split_k;
  if (blocks > std::numeric_limits<int32_t>::max()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has more tiles than a grid has blocks"};
  }
  return std::nullopt;
}

Source Variant::KernelSource() const {
  const WarpGrid grid = Warps();
  const bool vector_stores =
      spec.n % kRun == 0 && target.problem.align().out() >= kRun * BytesOf(spec.out_type);
  return EmbeddedKernel("kernels_src/gemm/sm80/gemm.cu",
                        {{"TYPE", spec.b.element},
                         {"OUT_TYPE", spec.out_type},
                         {"SCALED", spec.b.has_row_scales()},
                         {"VECTOR_STORES", vector_stores},
                         {"PRECISE", spec.precise && !arch.widens_fp8()},
                         {"GROUPING", static_cast<int>(spec.grouping)},
                         {"A_K_MAJOR", spec.a_k_major},
                         {"B_K_MAJOR", spec.b_k_major},
                         {"A_LOADS", static_cast<int>(LoadsOf(v1::SLOT_A))},
                         {"B_LOADS", static_cast<int>(LoadsOf(v1::SLOT_B))},
                         {"BLOCK_M", block_m},
                         {"BLOCK_N", block_n},
                         {"BLOCK_K", block_k},
                         {"WARPS_M", grid.m},
                         {"WARPS_N", grid.n},
                         {"WARPS_K", grid.k},
                         {"MOST_STAGES", MostStages()},
                         {"RESIDENT_BLOCKS", MostResidentBlocks()}});
}

}  // namespace gemmtune::ampere
