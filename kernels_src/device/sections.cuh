// What a kernel is told of a PackedLayout. SectionsOf fills it in.
#pragma once

namespace gemmtune {

// K is padded to whole steps of this many elements.
[[maybe_unused]] constexpr int kPackingStep = 128;

// The rows of scales in a step are padded to a multiple of this.
[[maybe_unused]] constexpr int kScaleRowMultiple = 16;

// The last four are offsets in bytes from the start of a matrix, which is where its codes are.
template <typename Int>
struct Sections {
  Int row_bytes;
  Int scale_rows;
  Int scales;
  Int zero_points;
  Int global_scale;
  Int order;  // It is zero if the columns are in the tokens' order.
};

}  // namespace gemmtune
