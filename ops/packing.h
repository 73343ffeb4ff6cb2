// The packing fragments_v1 of quantized weights. docs/internals/packing.md gives its reasons.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/numbers.h"
#include "base/status.h"
#include "ops/format.h"

namespace gemmtune {

// Says where the sections of one packed matrix start, in bytes. The codes come first.
struct PackedLayout {
  static constexpr int kStep = 128;  // K is padded to whole steps of this many elements.
  static constexpr int kScaleRowMultiple = 16;
  static constexpr int kSectionAlignment = 128;

  int64_t row_bytes = 0;
  // The scales, and the zero points, are an array [scale_steps][scale_rows][scales_of_step].
  int64_t scale_steps = 0;
  int64_t scale_rows = 0;
  int64_t scales_of_step = 0;
  int64_t scales = 0;
  int64_t zero_points = 0;
  int64_t global_scale = 0;
  int64_t order = 0;
  int64_t bytes = 0;

  static constexpr PackedLayout Of(const Format& format, int64_t n, int64_t k, bool act_order) {
    const int64_t steps = CeilDiv(k, kStep);
    const bool blocks = format.has_block_scales();
    PackedLayout layout{.row_bytes = steps * kStep / 8 * BitsOf(format.element),
                        .scale_steps = blocks ? steps : 1,
                        .scale_rows = RoundUp(CeilDiv(n, format.scale.rows), kScaleRowMultiple),
                        .scales_of_step = blocks ? kStep / format.scale.k : 1};
    layout.Append(n * layout.row_bytes);
    layout.scales = layout.Append(layout.ScaleCount() * BytesOf(format.scale.type));
    layout.zero_points = layout.Append(format.zero_points ? layout.ScaleCount() : 0);
    layout.global_scale = layout.Append(format.global_scale ? sizeof(float) : 0);
    layout.order = layout.Append(act_order ? k * int64_t{sizeof(int32_t)} : 0);
    return layout;
  }

  constexpr int64_t ScaleCount() const { return scale_steps * scale_rows * scales_of_step; }

  // Returns where the new section starts.
  constexpr int64_t Append(int64_t size) {
    const int64_t start = bytes;
    bytes += RoundUp(size, kSectionAlignment);
    return start;
  }
};

// One matrix as a checkpoint holds it: contiguous and row-major, with the even 4-bit code in the
// low half of its byte.
struct CheckpointMatrix {
  Format format;
  int64_t n = 0;
  int64_t k = 0;
  const std::byte* codes = nullptr;
  const std::byte* scales = nullptr;       // They are [ceil(N / rows), ceil(K / k)].
  const std::byte* zero_points = nullptr;  // They have the same shape.
  float global_scale = 1;
  std::span<const int32_t> group_index;  // With act_order, it holds each column's group.
};

// Writes PackedLayout::bytes bytes. It refuses values that the kernels are not made for: scales
// that are not finite or, in MXFP4, above 2^32; E4M3's NaN; zero points above 15; and uneven
// groups.
Status Pack(const CheckpointMatrix& weight, std::byte* packed);

}  // namespace gemmtune
