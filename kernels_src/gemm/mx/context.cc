#include "kernels_src/gemm/mx/context.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "ops/row_range.h"

namespace gemmtune::mx {

int64_t FamilyContext::MostRows() const { return RowRange::Of(spec.m).most; }

int FamilyContext::CopyBytes() const {
  const v1::Alignment& align = target.problem.align();
  return static_cast<int>(std::gcd(std::min(align.a(), align.b()), KBlocks() * WeightBlockBytes()));
}

double FamilyContext::MemoryMicros(double reads) const {
  // A stream gets this share of the published bandwidth. What L2 can deliver is little more on an
  // H200, and taken to follow the multiprocessors' clocks elsewhere.
  constexpr double kEfficiency = 0.9;
  constexpr double kCacheBytesPerCycle = 21;
  const double weights = static_cast<double>(spec.n * KBlocks()) * (WeightBlockBytes() + 1);
  const double tokens = reads * static_cast<double>(spec.m * KBlocks()) * TokenBlockBytes();
  return std::max(weights / (kEfficiency * arch.memory_bytes),
                  (weights + tokens) / (kCacheBytesPerCycle * arch.cycles * Multiprocessors()));
}

Operands FamilyContext::KernelOperands() const {
  return {.a = v1::SLOT_A,
          .a_scale = spec.a.has_block_scales() ? View::Of(v1::SLOT_A_SCALE) : View(),
          .b = v1::SLOT_B,
          .b_scale = v1::SLOT_B_SCALE,
          .out = v1::SLOT_OUT,
          .out_type = int{spec.out_type},
          .m = FromRows(),
          .n = spec.n,
          .k_blocks = KBlocks()};
}

std::optional<Skip> CheckAlignment(int alignment, int needed) {
  if (alignment >= needed) return std::nullopt;
  return Skip{v1::TRIAL_STATUS_INDIVISIBLE,
              fmt::format("it needs rows that are aligned to {} bytes, not {}", needed, alignment)};
}

}  // namespace gemmtune::mx
