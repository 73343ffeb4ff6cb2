// Says where in the result one lane stores its share of a swapped tile.
#pragma once

#include "kernels_src/gemm/sm90/device/schedule.cuh"

// A lane's first result is at this place in the tile. Its others count from there.
struct LanePlace {
  u32 row;
  u32 column;
};

// It is made before the main loop, which hides its misses in the constant cache.
class LaneTarget {
 public:
  DEVICE_FUNCTION LaneTarget(const Params& params, const Tile& tile, LanePlace first) {
    const GemmPart& part = PartOf(params, tile);
    const int row = tile.m + first.row;
    const int column = first.column;
    pitch_ = part.out.pitch;
    first_ = part.out.Row(tile.result, row) + (i64{tile.n} + column) * kOutBytes;
    rows_ = min(tile.m_end, tile.m + TileHeight(params)) - row;
    columns_ = min(ResultWidth(params), static_cast<int>(part.n) - tile.n) - column;
    // The compiler would put the work off until its first use.
    asm volatile("" : "+l"(first_), "+l"(pitch_), "+r"(rows_), "+r"(columns_));
  }

  DEVICE_FUNCTION u8* At(int row, int column) const {
    return first_ + row * pitch_ + column * kOutBytes;
  }

  // Whether that place is within both the tile and the result.
  DEVICE_FUNCTION bool Has(int row, int column) const { return row < rows_ && column < columns_; }

 private:
  u8* first_;
  i64 pitch_;
  int rows_;
  int columns_;
};
