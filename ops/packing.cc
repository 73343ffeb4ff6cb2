#include "ops/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

namespace gemmtune {
namespace {

constexpr uint32_t kE4m3Nan = 0x7F;
constexpr uint32_t kLargestE8m0 = 127 + 32;
constexpr uint32_t kLargestZeroPoint = 15;

// Element 8Pw + 8j + 2t + h of 64 bytes belongs to word w of lane t, and is in half h of its pair
// j.
int64_t PackedPosition(int64_t k, int bits) {
  const int pairs = 16 / bits;
  const int64_t within = k % (32 * pairs);
  const int64_t word = within / (8 * pairs);
  return k - within + 8 * pairs * (k % 8 / 2) + 2 * pairs * word + pairs * (k % 2) +
         within / 8 % pairs;
}

bool IsServedScale(v1::DataType type, uint32_t bits) {
  const auto lacks = [bits](uint32_t mask) { return (bits & mask) != mask; };
  switch (type) {
    case v1::DATA_TYPE_F32:
      return lacks(0x7F800000);
    case v1::DATA_TYPE_BF16:
      return lacks(0x7F80);
    case v1::DATA_TYPE_F16:
      return lacks(0x7C00);
    case v1::DATA_TYPE_E4M3:
      return lacks(kE4m3Nan);
    case v1::DATA_TYPE_E8M0:
      return bits <= kLargestE8m0;
    default:
      return false;
  }
}

int64_t GroupSizeOf(const CheckpointMatrix& weight) {
  return weight.format.has_block_scales() ? weight.format.scale.k : weight.k;
}

// Returns the original column of each stored one.
StatusOr<std::vector<int32_t>> ColumnOrder(const CheckpointMatrix& weight) {
  std::vector<int32_t> order(weight.k);
  std::iota(order.begin(), order.end(), 0);
  if (weight.group_index.empty()) return order;
  std::ranges::stable_sort(order, {}, [&](int32_t column) { return weight.group_index[column]; });
  for (int64_t i = 0; i < weight.k; ++i) {
    if (weight.group_index[order[i]] == i / GroupSizeOf(weight)) continue;
    return BadInput(
        "group_index must give each group from 0 on {} columns, but column {} is in group {}",
        GroupSizeOf(weight), order[i], weight.group_index[order[i]]);
  }
  return order;
}

Status PackCodes(const CheckpointMatrix& weight, std::span<const int32_t> order, int64_t row_bytes,
                 std::byte* packed) {
  const int bits = BitsOf(weight.format.element);
  std::vector<int64_t> target_bits(weight.k);
  for (int64_t i = 0; i < weight.k; ++i) target_bits[order[i]] = PackedPosition(i, bits) * bits;
  for (int64_t row = 0; row < weight.n; ++row) {
    const std::byte* const from = weight.codes + row * (weight.k * bits / 8);
    for (int64_t i = 0; i < weight.k; ++i) {
      const uint32_t code =
          std::to_integer<uint32_t>(from[i * bits / 8] >> i * bits % 8) & ((1U << bits) - 1);
      if (weight.format.element == v1::DATA_TYPE_E4M3 && (code & kE4m3Nan) == kE4m3Nan) {
        return BadInput("values has a NaN in row {}, column {}", row, i);
      }
      packed[row * row_bytes + target_bits[i] / 8] |=
          static_cast<std::byte>(code << target_bits[i] % 8);
    }
  }
  return OkStatus();
}

Status PackScales(const CheckpointMatrix& weight, const PackedLayout& layout, std::byte* packed) {
  const ScaleFormat& scale = weight.format.scale;
  const int64_t size = BytesOf(scale.type);
  const int64_t groups = CeilDiv(weight.k, GroupSizeOf(weight));
  for (int64_t i = 0; i < CeilDiv(weight.n, scale.rows) * groups; ++i) {
    const int64_t row = i / groups;
    const int64_t group = i % groups;
    const int64_t index =
        (group / layout.scales_of_step * layout.scale_rows + row) * layout.scales_of_step +
        group % layout.scales_of_step;
    uint32_t bits = 0;
    std::memcpy(&bits, weight.scales + i * size, size);
    if (!IsServedScale(scale.type, bits)) {
      return BadInput("scale is {} in row {}, column {}",
                      scale.type == v1::DATA_TYPE_E8M0 ? "above 2^32" : "not finite", row, group);
    }
    std::memcpy(packed + layout.scales + index * size, &bits, size);
    if (!weight.format.zero_points) continue;
    if (const auto zero = std::to_integer<uint32_t>(weight.zero_points[i]);
        zero > kLargestZeroPoint) {
      return BadInput("zero is {} in row {}, column {}, but may be at most {}", zero, row, group,
                      kLargestZeroPoint);
    }
    packed[layout.zero_points + index] = weight.zero_points[i];
  }
  return OkStatus();
}

}  // namespace

Status Pack(const CheckpointMatrix& weight, std::byte* packed) {
  const bool act_order = !weight.group_index.empty();
  const auto layout = PackedLayout::Of(weight.format, weight.n, weight.k, act_order);
  std::memset(packed, 0, layout.bytes);
  GT_ASSIGN_OR_RETURN(const std::vector<int32_t> order, ColumnOrder(weight));
  if (act_order) std::memcpy(packed + layout.order, order.data(), std::span(order).size_bytes());
  if (weight.format.global_scale) {
    if (!std::isfinite(weight.global_scale)) return BadInput("global_scale is not finite");
    std::memcpy(packed + layout.global_scale, &weight.global_scale, sizeof(float));
  }
  GT_RETURN_IF_ERROR(PackScales(weight, layout, packed));
  return PackCodes(weight, order, layout.row_bytes, packed);
}

}  // namespace gemmtune
