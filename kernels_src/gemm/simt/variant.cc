#include "kernels_src/gemm/simt/variant.h"

#include <algorithm>
#include <limits>

#include "kernels_src/framework/gpu.h"
#include "ops/row_range.h"

namespace gemmtune::f32 {
namespace {

Side SideOf(int rows, int own_rows, bool source_k_major, bool transpose, int alignment) {
  const bool k_major = source_k_major && !transpose;
  return {rows, own_rows, source_k_major, k_major,
          alignment >= kVectorBytes && k_major == source_k_major};
}

int StageFloats(const Side& side, int block_k) {
  return side.k_major ? side.rows * (block_k + kPadding) : block_k * (side.rows + kPadding);
}

}  // namespace

Side Variant::A() const {
  return SideOf(block_m, thread_m, spec.a_k_major, transpose_a != 0, target.problem.align().a());
}

Side Variant::B() const {
  return SideOf(block_n, thread_n, spec.b_k_major, transpose_b != 0, target.problem.align().b());
}

// The accumulators take the place of the stages.
int64_t Variant::SharedBytes() const {
  const int ring = stages * (StageFloats(A(), block_k) + StageFloats(B(), block_k));
  const int sums = slices * block_m * (block_n + kPadding);
  return int64_t{kFloatBytes} * std::max(ring, sums);
}

int64_t Variant::MostBlocks() const {
  return CeilDiv(RowRange::Of(spec.m).most, block_m) * BlocksAcross();
}

int Variant::ResidentBlocks() const {
  return std::clamp<int>(portable::BlocksThatFit(target.device, SharedBytes()), 1, resident);
}

std::optional<Skip> Variant::Check() const {
  if (auto skip = portable::CheckSharedBytes(target.device, SharedBytes())) return skip;
  if (std::max(MostBlocks(), SplitDepth() / block_k) > std::numeric_limits<int32_t>::max()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has 2^31 tiles, or steps of K in one, or more"};
  }
  return std::nullopt;
}

}  // namespace gemmtune::f32
