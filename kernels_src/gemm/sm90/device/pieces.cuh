// Stores the pieces of a swapped tile. A piece is one warp's fragment: 16 weight rows by 8 tokens.
#pragma once

#include "kernels_src/gemm/sm90/device/multiply.cuh"
#include "kernels_src/gemm/sm90/device/schedule.cuh"

constexpr int kWarpPieces = kResultSlabs * kFragments;

// Says where a piece starts in its tile of the result.
struct PiecePlace {
  int row;
  int column;

  DEVICE_FUNCTION PiecePlace(int warp, int index)
      : row(index / kResultSlabs * 8), column(RowOfWarp(warp) + index % kResultSlabs * kMmaRows) {}
};

// Unless the binary is RAGGED, the rows of the result are whole, aligned runs of four elements.
class PieceWriter {
 public:
  DEVICE_FUNCTION PieceWriter(const Params& params, const Tile& tile) {
    const GemmPart& part = PartOf(params, tile);
    pitch_ = part.out.pitch;
    const int row = tile.m + (kWide ? Lane() % 4 * 2 : Lane() / 4);
    const int column = kWide ? Lane() / 4 : Lane() % 2 * 8 + (Lane() & 2) * 2;
    first_ = part.out.Row(tile.result, row) + (i64{tile.n} + column) * kOutBytes;
    rows_ = min(tile.m_end, tile.m + TileHeight(params)) - row;
    columns_ = min(ResultWidth(params), static_cast<int>(part.n) - tile.n) - column;
    aligned_ = static_cast<int>(params.out_alignment) >= 8;
  }

  // A lane's four results.
  struct Results {
    u32 words[kOutBytes];
  };

  // It is apart from Write, so that several pieces' waits for the other lanes overlap.
  //
  // Transposing gives each lane two pairs of one token's results, and trading a pair with its
  // neighbour makes them four in a row. In f32, eight lanes fill a sector as they are.
  static DEVICE_FUNCTION Results Arrange(const Fragment& piece) {
    Results results;
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kOutBytes; ++i) results.words[i] = BitsOfFloat(piece[i]);
    } else {
      const bool odd = Lane() % 2 == 1;
      const u32 low = Transposed(RoundedPair<kOutType>(piece[0], piece[1]));
      const u32 high = Transposed(RoundedPair<kOutType>(piece[2], piece[3]));
      const u32 traded = __shfl_xor_sync(kAllLanes, odd ? low : high, 1);
      results = {{odd ? traded : low, odd ? high : traded}};
    }
    return results;
  }

  DEVICE_FUNCTION void Write(const Results& results, PiecePlace at) const {
    u8* const target = first_ + at.row * pitch_ + at.column * kOutBytes;
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kOutBytes; ++i) {
        if (at.row + i % 2 < rows_ && at.column + i / 2 * 8 < columns_) {
          reinterpret_cast<u32*>(target + i % 2 * pitch_)[i / 2 * 8] = results.words[i];
        }
      }
    } else if constexpr (!RAGGED) {
      StoreGlobalIf(at.row < rows_ && at.column < columns_, target, results.words[0],
                    results.words[1]);
    } else if (at.row < rows_) {
      const uint2 run = {results.words[0], results.words[1]};
      if (aligned_ && at.column + 4 <= columns_) {
        *reinterpret_cast<uint2*>(target) = run;
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (at.column + i < columns_)
            StoreGlobalElement<2>(target + i * 2, results.words[i / 2] >> i % 2 * 16);
        }
      }
    }
  }

 private:
  static constexpr bool kWide = kOutType == kF32;

  // This lane's share of the tile's first piece starts here. The rest count from there.
  u8* first_;
  i64 pitch_;
  int rows_;
  int columns_;
  bool aligned_;  // Four elements can go in one store.
};
