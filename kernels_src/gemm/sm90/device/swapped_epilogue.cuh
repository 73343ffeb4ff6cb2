// Stores a tile whose accumulators have a row for each weight row and a column for each token
// (swap-AB).
//
// Where K is split, its pieces are dealt out among the cluster's CTAs. Each CTA sends its partial
// of every piece to the piece's owner, which adds the partials in a fixed order and only then
// applies the factors.
#pragma once

#include "kernels_src/gemm/sm90/device/pieces.cuh"
#include "kernels_src/gemm/sm90/device/residual.cuh"
#if STORES_LINES
#include "kernels_src/gemm/sm90/device/lines.cuh"
#endif

// The factors of a piece that may be another warp's. Some warp of the CTA loaded them before the
// main loop, so they come from L1.
struct PieceFactors {
  Factor weights[2];
  Factor tokens[2];

  DEVICE_FUNCTION void Load(const Params& params, const Tile& tile, PiecePlace at) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      weights[i] = Factor::Load<true>(params, tile, at.column + Lane() / 4 + i * 8);
      tokens[i] = Factor::Load<false>(params, tile, at.row + Lane() % 4 * 2 + i);
    }
  }

  DEVICE_FUNCTION void Apply(Fragment& piece) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) piece[i] = WithFactors(piece[i], tokens[i % 2], weights[i / 2]);
  }
};

class SwappedEpilogue {
 public:
  struct Preparation {
    LaneTarget target;

    DEVICE_FUNCTION Preparation(const Params& params, const Tile& tile)
        : target(params, tile, FirstPlace(params)) {
      PrefetchResidual(params, tile);
    }
  };

  DEVICE_FUNCTION SwappedEpilogue(const Params& params, const ClusterCoord& coord)
      : params_(params), coord_(coord) {}

  DEVICE_FUNCTION void Store(Accumulators& sums, const Factors& factors,
                             const Preparation& prepared, const Tile& tile) {
    const PieceWriter writer(params_, prepared.target);
    if (IsSplit(params_)) {
      SendPartials(sums);
      ReducePartials(writer, tile);
      return;
    }
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) {
      factors.Apply(sums, fragment);
      if constexpr (GATED) {
        Gate(sums[0][fragment], sums[kSlabs - 1][fragment]);
      } else {
#pragma unroll
        for (Slab& slab : sums) Activate(slab[fragment]);
      }
    }
#if STORES_LINES
    StoreLines(prepared.target, tile, sums);
#else
    StorePieces(writer, tile, sums);
#endif
  }

  DEVICE_FUNCTION void Finish() const {}

 private:
  static constexpr int kWarps = kConsumerThreads / kWarpThreads;
  static constexpr int kPieceBytes = kWarpThreads * 4 * sizeof(float);
  // Several pieces at a time, so that their waits overlap.
  static constexpr int kTogether = kWarpPieces % 4 == 0 ? 4 : 1;

  static DEVICE_FUNCTION bool IsSplit(const Params& params) {
    return SPLITS && params.tiling.split_k > 1;
  }

  static DEVICE_FUNCTION LanePlace FirstPlace([[maybe_unused]] const Params& params) {
#if STORES_LINES
    if (!IsSplit(params)) return LineWriter::FirstPlace();
#endif
    return PieceWriter::FirstPlace();
  }

  // These count the pieces that the launch uses. A tile's are numbered across its warps first.
  DEVICE_FUNCTION int WarpPieces() const { return kResultSlabs * TileHeight(params_) / 8; }
  DEVICE_FUNCTION int Pieces() const { return kWarps * WarpPieces(); }

  static DEVICE_FUNCTION const Fragment& PieceOf(const Accumulators& sums, int index) {
    return sums[index % kResultSlabs][index / kResultSlabs];
  }

  // The factors have been applied to the piece.
  DEVICE_FUNCTION PieceWriter::Results ResultsOf(const Fragment& piece, const Tile& tile,
                                                 PiecePlace at) const {
    Fragment results = {piece[0], piece[1], piece[2], piece[3]};
    AddResidual(params_, tile, at.row, at.column, results);
    return PieceWriter::Arrange(results);
  }

  DEVICE_FUNCTION void StorePieces(const PieceWriter& writer, const Tile& tile,
                                   const Accumulators& sums) const {
    const int warp = Warp();
#pragma unroll
    for (int first = 0; first < kWarpPieces; first += kTogether) {
      if (first >= WarpPieces()) break;
      PieceWriter::Results results[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        results[i] = ResultsOf(PieceOf(sums, first + i), tile, {warp, first + i});
#pragma unroll
      for (int i = 0; i < kTogether; ++i) writer.Write(results[i], {warp, first + i});
    }
  }

#if STORES_LINES
  // No load moves across the writer's barriers, so the residual is added for several boxes at a
  // time. The loads of all would spill.
  DEVICE_FUNCTION void StoreLines(const LaneTarget& target, const Tile& tile, Accumulators& sums) {
    constexpr int kAhead = 8 / kResultSlabs;
    const int tokens = min(tile.m_end - tile.m, TileHeight(params_));
#pragma unroll
    for (int first = 0; first < kFragments; first += LineWriter::kBoxFragments) {
      if (first * 8 >= tokens) break;
      if (RESIDUAL && first % kAhead == 0) AddResiduals<kAhead>(tile, sums, first);
      lines_.Write(sums, first, target);
    }
  }

  template <int kCount>
  DEVICE_FUNCTION void AddResiduals(const Tile& tile, Accumulators& sums, int first) const {
    const int column = RowOfWarp(Warp());
#pragma unroll
    for (int fragment = first; fragment < min(first + kCount, kFragments); ++fragment) {
#pragma unroll
      for (int slab = 0; slab < kResultSlabs; ++slab)
        AddResidual(params_, tile, fragment * 8, column + slab * kMmaRows, sums[slab][fragment]);
    }
  }

  LineWriter lines_;
#endif

  // `round` counts the pieces that the owner has before this.
  DEVICE_FUNCTION u32 PartialAt(int round, int split) const {
    return PartialsBase() + (round * coord_.splits + split) * kPieceBytes + Lane() * 16;
  }

  DEVICE_FUNCTION void SendPartials(const Accumulators& sums) const {
    const int owned = coord_.ShareOf(Pieces());
    if (threadIdx.x == 0)
      MbarrierArriveExpectTx(PartialsBarrier(), owned * (coord_.splits - 1) * kPieceBytes);
    const int warp = Warp();
    AwaitRoomForPartials(params_);
#pragma unroll
    for (int i = 0; i < kWarpPieces; ++i) {
      if (i >= WarpPieces()) break;
      const int round = coord_.PerSplit(i * kWarps + warp);
      const int owner = i * kWarps + warp - round * coord_.splits;
      const u32 place = PartialAt(round, coord_.split);
      const int rank = coord_.RankOf(owner, coord_.peer);
      if (owner == coord_.split) {
        StoreShared(place, PieceOf(sums, i));
      } else {
        SendToCluster(MapToCta(place, rank), PieceOf(sums, i), MapToCta(PartialsBarrier(), rank));
      }
    }
  }

  // The piece that this CTA owns in that round. It is Pieces() or more if there is none.
  DEVICE_FUNCTION u32 OwnPiece(int round) const { return round * coord_.splits + coord_.split; }

  static DEVICE_FUNCTION PiecePlace PlaceOf(u32 piece) {
    return PiecePlace(piece % kWarps, piece / kWarps);
  }

  DEVICE_FUNCTION void ReducePartials(const PieceWriter& writer, const Tile& tile) const {
    SyncOn(kPartialsStoredBarrier, kConsumerThreads);
    MbarrierWait(PartialsBarrier(), 0);
    const int owned = coord_.ShareOf(Pieces());
#pragma unroll 1
    for (int first = Warp(); first < owned; first += kTogether * kWarps) {
      PieceFactors factors[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        factors[i].Load(params_, tile, PlaceOf(OwnPiece(min(first + i * kWarps, owned - 1))));
      }
      float totals[kTogether][4] = {};
#pragma unroll 1
      for (int split = 0; split < coord_.splits; ++split) {
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          AddShared(totals[i], PartialAt(min(first + i * kWarps, owned - 1), split));
        }
      }
      PieceWriter::Results results[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        factors[i].Apply(totals[i]);
        Activate(totals[i]);
        results[i] = ResultsOf(totals[i], tile, PlaceOf(OwnPiece(first + i * kWarps)));
      }
      // The writer leaves out a piece past the last, whose tokens are past the tile's end.
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        writer.Write(results[i], PlaceOf(OwnPiece(first + i * kWarps)));
    }
  }

  const Params& params_;
  const ClusterCoord& coord_;
};
