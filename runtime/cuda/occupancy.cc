#include "runtime/cuda/occupancy.h"

#include <algorithm>

#include "base/numbers.h"

namespace gemmtune::cuda {
namespace {

// Shared memory is allocated in units of this size.
constexpr int64_t kAllocationBytes = 128;
// With more CTAs than this on each SM, one more makes little difference.
constexpr int kMostBlocksPerSm = 8;

}  // namespace

int64_t CarveoutBytes(v1::Carveout carveout, const Footprint& block, int64_t most_bytes) {
  if (carveout != v1::CARVEOUT_L1) return most_bytes;
  // Every GPU that has PDL has these sizes. The smaller ones are left out, as the next kernel
  // would keep them, and might then have room for too few of its CTAs.
  for (const int64_t bytes : {32 * kKiB, 64 * kKiB}) {
    if (block.resident_blocks * RoundUp(block.bytes(), kAllocationBytes) <= bytes) return bytes;
  }
  return most_bytes;
}

int CarveoutPercent(int64_t bytes, int64_t most_bytes) {
  if (bytes == most_bytes) return 100;
  // CUDA rounds a percentage up to a size that the GPU has, but can overshoot. On an H200, 28% is
  // 63.8 KiB, yet CTAs of 7 KiB get 100 KiB: nine fit the percentage, and need 72 KiB with their
  // reserved bytes. So this asks for just over the size below, which is half of 32 or 64 KiB.
  return static_cast<int>(100 * (bytes / 2) / most_bytes) + 1;
}

StatusOr<FairShare> FairShare::Of(const Footprint& block, int64_t carveout_bytes,
                                  const Capacity& capacity) {
  FairShare fair;
  const int64_t unpadded_blocks = std::min<int64_t>(
      block.resident_blocks, carveout_bytes / RoundUp(block.bytes(), kAllocationBytes));
  for (int blocks = 1; blocks < unpadded_blocks && blocks <= kMostBlocksPerSm; ++blocks) {
    const int64_t padded = RoundUp(carveout_bytes / (blocks + 1) + 1, kAllocationBytes);
    const int64_t dynamic_bytes = padded - block.fixed_bytes;
    GT_ASSIGN_OR_RETURN(const int64_t most_grid_blocks, capacity(blocks, dynamic_bytes));
    fair.shares_.push_back({most_grid_blocks, dynamic_bytes});
  }
  return fair;
}

int64_t FairShare::PaddedBytesFor(int64_t grid_blocks) const {
  for (const Share& share : shares_) {
    if (grid_blocks <= share.most_grid_blocks) return share.dynamic_bytes;
  }
  return 0;
}

}  // namespace gemmtune::cuda
