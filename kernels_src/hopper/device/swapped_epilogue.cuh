// Stores a tile whose sums have a row for each weight row and a column for each token.
//
// It goes piece by piece: a piece is one warp's fragment, 16 weight rows by 8 tokens. Where K is
// split, the pieces are dealt out among the cluster's blocks. Each block sends its part of every
// piece to the piece's owner, which adds the parts in a fixed order.
#pragma once

#include "kernels_src/hopper/device/factors.cuh"
#include "kernels_src/hopper/device/output.cuh"

class SwappedEpilogue {
 public:
  DEVICE_FUNCTION SwappedEpilogue(const Params& params, const Seat& seat)
      : params_(params), seat_(seat) {}

  // Where K is split, each part is scaled and only the first has the bias.
  DEVICE_FUNCTION bool AddsBias() const { return seat_.part == 0; }

  DEVICE_FUNCTION void Store(Sums& sums, const Factors& factors, const Tile& tile) const {
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) factors.Apply(sums, fragment);
    if (seat_.parts > 1) {
      SendParts(sums);
      AddParts(tile);
      return;
    }
#pragma unroll
    for (int i = 0; i < kWarpPieces; ++i) StorePiece(sums[i % kSlabs][i / kSlabs], tile, Warp(), i);
  }

  DEVICE_FUNCTION void Finish() const {}

 private:
  static constexpr int kWarps = kConsumerThreads / kWarpThreads;
  static constexpr int kWarpPieces = kSlabs * kFragments;
  static constexpr int kPieces = kWarps * kWarpPieces;
  static constexpr int kPieceBytes = kWarpThreads * 4 * sizeof(float);

  // `round` counts the pieces that the owner has before this.
  DEVICE_FUNCTION u32 PartAt(int round, int part) const {
    return PartsRoom() + (round * seat_.parts + part) * kPieceBytes + Lane() * 16;
  }

  DEVICE_FUNCTION void SendParts(const Sums& sums) const {
    const int owned = CeilDiv(kPieces - seat_.part, seat_.parts);
    if (threadIdx.x == 0) ArriveExpecting(PartsBarrier(), owned * (seat_.parts - 1) * kPieceBytes);
    int round = Warp() * kWarpPieces / seat_.parts;
    int owner = Warp() * kWarpPieces % seat_.parts;
    MeetCluster();  // Until then, some are still reading their stages.
#pragma unroll
    for (int i = 0; i < kWarpPieces; ++i) {
      const u32 place = PartAt(round, seat_.part);
      const int rank = seat_.RankOf(owner, seat_.peer);
      if (owner == seat_.part) {
        StoreShared(place, sums[i % kSlabs][i / kSlabs]);
      } else {
        SendToCluster(InBlock(place, rank), sums[i % kSlabs][i / kSlabs],
                      InBlock(PartsBarrier(), rank));
      }
      if (++owner == seat_.parts) {
        owner = 0;
        ++round;
      }
    }
  }

  DEVICE_FUNCTION void AddParts(const Tile& tile) const {
    constexpr int kOwnPartsStored = 1;
    SyncOn(kOwnPartsStored, kConsumerThreads);
    Await(PartsBarrier(), 0);
    const int owned = CeilDiv(kPieces - seat_.part, seat_.parts);
    // Several pieces at a time, so that their waits for shared memory overlap.
    constexpr int kTogether = kWarpPieces >= 8 ? 4 : 1;
#pragma unroll 1
    for (int first = Warp(); first < owned; first += kTogether * kWarps) {
      float totals[kTogether][4] = {};
#pragma unroll 2
      for (int part = 0; part < seat_.parts; ++part) {
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          AddShared(totals[i], PartAt(min(first + i * kWarps, owned - 1), part));
        }
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const u32 piece = (first + i * kWarps) * seat_.parts + seat_.part;
        if (piece < kPieces) StorePiece(totals[i], tile, piece / kWarpPieces, piece % kWarpPieces);
      }
    }
  }

  // Stores `warp`'s piece `index`.
  DEVICE_FUNCTION void StorePiece(const float (&piece)[4], const Tile& tile, int warp,
                                  int index) const {
    const int token = tile.m + index / kSlabs * 8;
    const int column = tile.n + RowOfWarp(warp) + index % kSlabs * kMmaRows;
    const int end = min(tile.n + TileWidth(params_), static_cast<int>(params_.n));
    if constexpr (kOutType == kF32) {
      // Eight lanes fill a sector as they are.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = token + Lane() % 4 * 2 + i % 2;
        const int place = column + Lane() / 4 + i / 2 * 8;
        if (row < tile.m_end && place < end) {
          reinterpret_cast<float*>(OutputRow(params_, tile.result, row))[place] = piece[i];
        }
      }
    } else {
      // Transposing gives each lane two pairs of one token's results, and trading a pair with its
      // neighbour makes them four in a row.
      const bool odd = Lane() % 2 == 1;
      const u32 low = Transposed(RoundedPair<kOutType>(piece[0], piece[1]));
      const u32 high = Transposed(RoundedPair<kOutType>(piece[2], piece[3]));
      const u32 traded = __shfl_xor_sync(kAllLanes, odd ? low : high, 1);
      const int row = token + Lane() / 4;
      if (row >= tile.m_end) return;
      StoreRun(params_, OutputRow(params_, tile.result, row),
               column + (odd ? 8 : 0) + (Lane() & 2) * 2, end,
               {odd ? traded : low, odd ? high : traded});
    }
  }

  const Params& params_;
  const Seat& seat_;
};
