#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/numbers.h"

namespace gemmtune {

// Row counts that share a winner. Ranges end at 8, 16, 24, 32, 48, 64, 96, 128 and on, two to each
// doubling. Stored plans depend on these ends.
struct RowRange {
  int64_t least = 0;
  int64_t most = 0;

  // The range that `rows`, which is at least 1, falls in.
  static constexpr RowRange Of(int64_t rows) {
    const auto doubling_end = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
    const int64_t width = std::max<int64_t>(doubling_end / 4, 8);
    const int64_t most = RoundUp(rows, width);
    return {.least = most - width + 1, .most = most};
  }

  constexpr bool Contains(int64_t rows) const { return rows >= least && rows <= most; }
  constexpr bool operator==(const RowRange&) const = default;
};

}  // namespace gemmtune
