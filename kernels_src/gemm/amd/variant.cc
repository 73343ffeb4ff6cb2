#include "kernels_src/gemm/amd/variant.h"

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gemm_support.h"
#include "ops/gemm_spec.h"

namespace gemmtune::amd {
namespace {

constexpr int kScaledMfmaK = 128;
// The widths for which device/layout.cuh is free of bank conflicts.
constexpr int kMostPackedSliceK = 256;
constexpr int kMostDequantizedSliceK = 128;
constexpr int kLeastDequantizedSliceK = 64;

constexpr int kMostResidentBlocks = 4;
constexpr int kRegistersForIndices = 40;
constexpr int kWmmaBits = 256;  // One pass over a slice takes this much of a row.

bool IsPacked(v1::DataType type) { return BitsOf(type) < 8; }

// One operand's way to LDS, as in device/*_loader.cuh.
struct Loading {
  int registers;  // They hold a thread's pieces and their addresses.
  bool leaves_threads_over;

  Loading(const Variant& variant, v1::DataType type, int rows, bool k_major) {
    const int words = IsPacked(type) ? BitsOf(type) : k_major ? 4 : 16;  // A piece has this many.
    const int pieces = rows * variant.SliceK() * BitsOf(type) / 32 / words;
    const int held = variant.SlicesHeld();
    registers = CeilDiv(pieces, variant.Threads()) *
                (IsPacked(type) ? held * (words + 1) + 4 : held * words + words / 2);
    leaves_threads_over = pieces % variant.Threads() != 0;
  }
};

}  // namespace

// The kernel itself dequantizes MX operands.
FamilyContext FamilyContext::Of(const Target& target) {
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  const bool lowered = spec.dequantizes() && !support::Mx().Covers(spec);
  return {target, target.device, *FindAmdArch(target.device.arch()),
          lowered ? DequantizedSpec(spec) : spec, lowered};
}

int Variant::WavesM() const {
  int waves = 1;
  while (waves < warps && block_m / waves > kFragmentRows &&
         block_m / waves > block_n * waves / warps * 2) {
    waves *= 2;
  }
  return waves;
}

v1::DataType Variant::MmaType() const {
  const bool scaled = has_scaled_mfma() && IsPacked(spec.a.element) && block_k % kScaledMfmaK == 0;
  return mx() && !scaled ? v1::DATA_TYPE_BF16 : spec.b.element;
}

int64_t Variant::BufferBytes(int slice_k) const {
  const int scales = IsPacked(MmaType()) ? slice_k / formats::kMxScale.k : 0;
  return int64_t{block_m + block_n} * (slice_k * BitsOf(MmaType()) / 8 + scales);
}

int Variant::SliceK() const {
  if (!mx()) return block_k;
  if (!Dequantizes()) return std::min(block_k, kMostPackedSliceK);
  const bool fits = lds_buffers * BufferBytes(kMostDequantizedSliceK) <= device.shared_bytes();
  return std::min(block_k, fits ? kMostDequantizedSliceK : kLeastDequantizedSliceK);
}

int Variant::Registers() const {
  const bool wide = arch.name == "gfx1100" || (has_scaled_mfma() && BitsOf(MmaType()) <= 8);
  const int fragments = (FragmentsM() + FragmentsN()) * (wide ? 8 : 4);
  const Loading tokens(*this, spec.a.element, block_m, spec.a_k_major);
  const Loading weights(*this, spec.b.element, block_n, spec.b_k_major);
  // Idle threads make a branch, and hipRTC 6.3 moves the WMMAs of earlier slices past it.
  const bool defers = is_radeon() && (tokens.leaves_threads_over || weights.leaves_threads_over);
  const int passes = defers ? (SlicesHeld() - 1) * SliceK() * BitsOf(MmaType()) / kWmmaBits : 0;
  return block_m * block_n / Threads() + fragments * (1 + passes) + tokens.registers +
         weights.registers + kRegistersForIndices;
}

int Variant::ResidentBlocks() const {
  // This counts one lane's registers in each SIMD of a compute unit. The compiler takes more than a
  // thread must have.
  const int register_file = is_radeon() ? 2 * 1536 : 4 * 512;
  const int by_registers = register_file / warps / std::min(Registers() * 5 / 4, 256);
  const int by_lds = device.shared_bytes() / LdsBytes();
  return std::clamp(std::min(by_registers, by_lds), 1, kMostResidentBlocks);
}

double Variant::MostTiles() const { return MostTilesAlongM(spec, block_m) * TilesAlongN(); }

std::optional<Skip> Variant::Check() const {
  if (LdsBytes() > device.shared_bytes()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("it needs {} of LDS, and a block may have {}", FormatBytes(LdsBytes()),
                            FormatBytes(device.shared_bytes()))};
  }
  // HIP counts a grid's threads in 32 bits, and the schedule its units in 31.
  const double most_units = persistent != 0 ? std::numeric_limits<int32_t>::max()
                                            : std::numeric_limits<uint32_t>::max() / Threads();
  if (MostTiles() * split_k > most_units) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has more tiles than a grid can take"};
  }
  return std::nullopt;
}

Source Variant::MakeSource() const {
  return EmbeddedKernel("kernels_src/gemm/amd/gemm.cu",
                        {{"A_TYPE", spec.a.element},
                         {"B_TYPE", spec.b.element},
                         {"MMA_TYPE", MmaType()},
                         {"OUT_TYPE", spec.out_type},
                         {"A_K_MAJOR", spec.a_k_major},
                         {"B_K_MAJOR", spec.b_k_major},
                         {"SCALED", spec.b.has_row_scales()},
                         {"BIAS", spec.bias},
                         {"GROUPING", static_cast<int>(spec.grouping)},
                         {"BLOCK_M", block_m},
                         {"BLOCK_N", block_n},
                         {"BLOCK_K", block_k},
                         {"SLICE_K", SliceK()},
                         {"WAVES_M", WavesM()},
                         {"WAVES_N", WavesN()},
                         {"STAGES", stages},
                         {"LDS_BUFFERS", lds_buffers},
                         {"LDS_BYTES", LdsBytes()},
                         {"PERSISTENT", persistent}});
}

}  // namespace gemmtune::amd
