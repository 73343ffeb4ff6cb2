#include "kernels_src/gemm/simt/variant.h"

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "kernels_src/framework/parameters.h"
#include "ops/row_range.h"

namespace gemmtune::f32 {
namespace {

constexpr int64_t kReservedSharedBytes = kKiB;  // The system's, in each CTA.

constexpr auto kParameters = ParametersOf<Choices>({
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"block_k", &Choices::block_k},
    {"thread_m", &Choices::thread_m},
    {"thread_n", &Choices::thread_n},
    {"slices", &Choices::slices},
    {"stages", &Choices::stages},
    {"resident", &Choices::resident},
    {"transpose_a", &Choices::transpose_a},
    {"transpose_b", &Choices::transpose_b},
    {"split_k", &Choices::split_k},
});

Side SideOf(int rows, int own_rows, bool source_k_major, bool transpose, int alignment) {
  const bool k_major = source_k_major && !transpose;
  return {rows, own_rows, source_k_major, k_major,
          alignment >= kVectorBytes && k_major == source_k_major};
}

int StageFloats(const Side& side, int block_k) {
  return side.k_major ? side.rows * (block_k + kPadding) : block_k * (side.rows + kPadding);
}

}  // namespace

Choices Choices::From(const Config& config) { return kParameters.From(config); }

Config Choices::ToConfig() const { return kParameters.ToConfig(*this); }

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
  const int64_t fit = (target.device.shared_bytes() + kReservedSharedBytes) /
                      (SharedBytes() + kReservedSharedBytes);
  return static_cast<int>(std::clamp<int64_t>(fit, 1, resident));
}

std::optional<Skip> Variant::Check() const {
  if (SharedBytes() > target.device.shared_bytes()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("it needs {} of shared memory, and a block may have {}",
                            FormatBytes(SharedBytes()), FormatBytes(target.device.shared_bytes()))};
  }
  if (std::max(MostBlocks(), SplitDepth() / block_k) > std::numeric_limits<int32_t>::max()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has 2^31 tiles, or steps of K in one, or more"};
  }
  return std::nullopt;
}

}  // namespace gemmtune::f32
