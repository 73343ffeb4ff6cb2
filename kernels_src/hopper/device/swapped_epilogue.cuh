// Stores a tile whose sums have a row for each weight row and a column for each token.
//
// Where K is split, its pieces are dealt out among the cluster's blocks. Each block sends its part
// of every piece to the piece's owner, which adds the parts in a fixed order.
#pragma once

#include "kernels_src/hopper/device/factors.cuh"
#include "kernels_src/hopper/device/pieces.cuh"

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
      AddParts(PieceWriter(params_, tile));
      return;
    }
    const PieceWriter writer(params_, tile);
    const int warp = Warp();
#pragma unroll
    for (int first = 0; first < kWarpPieces; first += kTogether) {
      PieceWriter::Results results[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        results[i] = PieceWriter::Arrange(PieceOf(sums, first + i));
#pragma unroll
      for (int i = 0; i < kTogether; ++i) writer.Write(results[i], {warp, first + i});
    }
  }

  DEVICE_FUNCTION void Finish() const {}

 private:
  static constexpr int kWarps = kConsumerThreads / kWarpThreads;
  static constexpr int kPieces = kWarps * kWarpPieces;
  static constexpr int kPieceBytes = kWarpThreads * 4 * sizeof(float);
  // Several pieces at a time, so that their waits overlap.
  static constexpr int kTogether = kWarpPieces % 4 == 0 ? 4 : 1;

  static DEVICE_FUNCTION const Fragment& PieceOf(const Sums& sums, int index) {
    return sums[index % kSlabs][index / kSlabs];
  }

  // `round` counts the pieces that the owner has before this.
  DEVICE_FUNCTION u32 PartAt(int round, int part) const {
    return PartsRoom() + (round * seat_.parts + part) * kPieceBytes + Lane() * 16;
  }

  DEVICE_FUNCTION void SendParts(const Sums& sums) const {
    const int owned = seat_.Dealt(kPieces);
    if (threadIdx.x == 0) ArriveExpecting(PartsBarrier(), owned * (seat_.parts - 1) * kPieceBytes);
    int round = seat_.PerPart(Warp() * kWarpPieces);
    int owner = Warp() * kWarpPieces - round * seat_.parts;
    MeetCluster();  // Until then, some are still reading their stages.
#pragma unroll
    for (int i = 0; i < kWarpPieces; ++i) {
      const u32 place = PartAt(round, seat_.part);
      const int rank = seat_.RankOf(owner, seat_.peer);
      if (owner == seat_.part) {
        StoreShared(place, PieceOf(sums, i));
      } else {
        SendToCluster(InBlock(place, rank), PieceOf(sums, i), InBlock(PartsBarrier(), rank));
      }
      if (++owner == seat_.parts) {
        owner = 0;
        ++round;
      }
    }
  }

  DEVICE_FUNCTION void AddParts(const PieceWriter& writer) const {
    constexpr int kOwnPartsStored = 1;
    SyncOn(kOwnPartsStored, kConsumerThreads);
    Await(PartsBarrier(), 0);
    const int owned = seat_.Dealt(kPieces);
#pragma unroll 1
    for (int first = Warp(); first < owned; first += kTogether * kWarps) {
      float totals[kTogether][4] = {};
#pragma unroll 1
      for (int part = 0; part < seat_.parts; ++part) {
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          AddShared(totals[i], PartAt(min(first + i * kWarps, owned - 1), part));
        }
      }
      PieceWriter::Results results[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) results[i] = PieceWriter::Arrange(totals[i]);
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const u32 piece = (first + i * kWarps) * seat_.parts + seat_.part;
        if (piece < kPieces)
          writer.Write(results[i], PiecePlace(piece / kWarpPieces, piece % kWarpPieces));
      }
    }
  }

  const Params& params_;
  const Seat& seat_;
};
