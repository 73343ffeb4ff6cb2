#include "kernels_src/mx/variant.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "kernels_src/family_helpers.h"
#include "ops/row_range.h"

namespace gemmtune::mx {
namespace {

// With more, expanding the weights again for every block of tokens cannot win.
constexpr int64_t kMostTokens = 128;
constexpr int kLeastCopyBytes = 8;

constexpr int kRegisterFile = 65536;
constexpr int64_t kReservedSharedBytes = kKiB;  // The system's, in each block.

// As in device/panels.cuh.
int64_t ElementPanelBytes(int64_t rows, int block_bytes) {
  const int row_bytes = kStepBlocks * block_bytes;
  return rows * (row_bytes + (row_bytes % 128 == 0 ? 16 : 0));
}

int64_t ScalePanelBytes(int64_t rows) { return RoundUp(rows, 16) * 8; }

// The most that each of `blocks` blocks on a multiprocessor may have.
int64_t SharedBytesOfEach(const v1::Device& device, int blocks) {
  return (device.shared_bytes() + kReservedSharedBytes) / blocks - kReservedSharedBytes;
}

}  // namespace

std::optional<Situation> Situation::Of(const Target& target) {
  const NvidiaArch* const arch = NearestNvidiaArch(target.device);
  const std::optional<MxProduct> product = MxProduct::Of(target.problem);
  if (arch == nullptr || !product.has_value() || product->m > kMostTokens) return std::nullopt;
  return Situation{target, *arch, *product};
}

int64_t Situation::MostRows() const { return RowRange::Of(product.m).most; }

int Situation::CopyBytes() const {
  const v1::Alignment& align = target.problem.align();
  return static_cast<int>(std::gcd(std::min(align.a(), align.b()), KBlocks() * WeightBlockBytes()));
}

int64_t Variant::BlocksAlongN() const {
  const auto blocks_for = [&](int64_t team_rows) {
    return CeilDiv(product.n, team_rows * TeamsOfBlock());
  };
  const int64_t even = RoundUp(blocks_for(warp_n) * BlocksAlongM(), Multiprocessors());
  return std::min(even / BlocksAlongM(), blocks_for(kStripRows));
}

int64_t Variant::StageBytes() const {
  return ElementPanelBytes(warp_n, WeightBlockBytes()) + ScalePanelBytes(warp_n) +
         ElementPanelBytes(block_m, TokenBlockBytes()) + ScalePanelBytes(block_m);
}

// A third block must not fit. Then, while one launch runs, the next finds exactly one free place on
// each multiprocessor, and cannot leave some with two blocks and others with none.
int64_t Variant::SharedBytes() const {
  const int64_t sums = int64_t{block_m} * (warp_n + 4) * int64_t{sizeof(float)};
  return std::max(warps * std::max(stages * StageBytes(), sums),
                  SharedBytesOfEach(target.device, 3) + kKiB);
}

int Variant::BlocksThatRegistersHold() const {
  // The sums, the expanded tokens, the scales, two tiles as they are packed, and the rest.
  const int registers =
      block_m * warp_n / kWarpThreads + 2 * block_m + warp_n / kStripRows + WeightBlockBytes() + 32;
  return std::min(kRegisterFile / (registers * Threads()), 2);
}

int Variant::ResidentBlocks() const {
  return SharedBytes() <= SharedBytesOfEach(target.device, 2) ? BlocksThatRegistersHold() : 1;
}

std::optional<Skip> Variant::Check() const {
  if (CopyBytes() < kLeastCopyBytes) {
    return Skip{v1::TRIAL_STATUS_INDIVISIBLE,
                fmt::format("it needs rows that are aligned to {} bytes, not {}", kLeastCopyBytes,
                            CopyBytes())};
  }
  if (SharedBytes() > target.device.shared_bytes()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("it needs {} of shared memory, and a block may have {}",
                            FormatBytes(SharedBytes()), FormatBytes(target.device.shared_bytes()))};
  }
  return std::nullopt;
}

Source Variant::KernelSource() const {
  return EmbeddedKernel("kernels_src/mx/stream.cu", {{"TYPE", product.b_type},
                                                     {"WEIGHT_ONLY", product.weight_only},
                                                     {"BLOCK_M", block_m},
                                                     {"WARP_N", warp_n},
                                                     {"WARPS", warps},
                                                     {"STAGES", stages},
                                                     {"COPY_BYTES", CopyBytes()},
                                                     {"RESIDENT_BLOCKS", ResidentBlocks()}});
}

}  // namespace gemmtune::mx
