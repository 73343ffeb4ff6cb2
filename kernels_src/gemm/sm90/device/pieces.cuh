// Stores the pieces of a swapped tile. A piece is one warp's fragment: 16 weight rows by 8 tokens.
#pragma once

#include "kernels_src/gemm/sm90/device/lane_target.cuh"
#include "kernels_src/gemm/sm90/device/multiply.cuh"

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
  static DEVICE_FUNCTION LanePlace FirstPlace() {
    const u32 lane = Lane();
    return kWide ? LanePlace{lane % 4 * 2, lane / 4}
                 : LanePlace{lane / 4, lane % 2 * 8 + (lane & 2) * 2};
  }

  DEVICE_FUNCTION PieceWriter(const Params& params, const LaneTarget& target)
      : target_(target), aligned_(static_cast<int>(params.out_alignment) >= 8) {}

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
    u8* const target = target_.At(at.row, at.column);
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kOutBytes; ++i) {
        const int row = at.row + i % 2;
        const int column = at.column + i / 2 * 8;
        if (target_.Has(row, column))
          StoreGlobalElement<4>(target_.At(row, column), results.words[i]);
      }
    } else if constexpr (!RAGGED) {
      StoreGlobalIf(target_.Has(at.row, at.column), target, results.words[0], results.words[1]);
    } else if (aligned_ && target_.Has(at.row, at.column + 3)) {
      StoreGlobalIf(true, target, results.words[0], results.words[1]);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (target_.Has(at.row, at.column + i))
          StoreGlobalElement<2>(target + i * 2, results.words[i / 2] >> i % 2 * 16);
      }
    }
  }

 private:
  static constexpr bool kWide = kOutType == kF32;

  const LaneTarget& target_;
  bool aligned_;  // Four elements can go in one store.
};
