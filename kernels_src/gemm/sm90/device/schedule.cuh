// Assigns tiles to CTAs. A cluster takes units of work in a grid-stride loop, so a grid with a
// cluster for each unit and a persistent grid run the same code.
#pragma once

#include "kernels_src/device/group_window.cuh"
#include "kernels_src/device/warp_lanes.cuh"
#include "kernels_src/gemm/sm90/device/settings.cuh"

// A CTA's place in its cluster, which spans the grid's y and z. The CTAs of a cluster compute
// `peers` neighbouring tiles, which share operands, and each tile's K is split `splits` ways.
struct ClusterCoord {
  int peers;
  int splits;
  int peer;  // Peers are numbered along M first.
  int peer_m;
  int peer_n;
  int split;
  u32 splits_reciprocal;

  DEVICE_FUNCTION explicit ClusterCoord(const Params& params)
      : peers(params.tiling.cluster_m * params.tiling.cluster_n),
        splits(params.tiling.split_k),
        peer(blockIdx.y),
        peer_m(peer & (params.tiling.cluster_m - 1)),
        peer_n(peer >> Log2(params.tiling.cluster_m)),
        split(blockIdx.z),
        splits_reciprocal(params.split_k_reciprocal) {}

  // `sharers` is 1, 2 or 4.
  static DEVICE_FUNCTION int Log2(u32 sharers) { return sharers / 2; }

  DEVICE_FUNCTION int RankOf(int a_split, int a_peer) const { return a_split * peers + a_peer; }

  // count / splits, for a count under 2¹³.
  DEVICE_FUNCTION int PerSplit(u32 count) const { return count * splits_reciprocal >> 16; }

  // How many of `count` things this CTA gets, if the K splits are dealt them in turn.
  DEVICE_FUNCTION int ShareOf(int count) const { return PerSplit(count - split + splits - 1); }
};

// The steps along K that a CTA takes in a tile. There is at least one.
struct Steps {
  int first;
  int count;

  static DEVICE_FUNCTION Steps OfSplit(const Params& params, int split) {
    const int steps = params.tiling.steps;
    const int longer = params.tiling.longer_splits;
    return {split * steps + min(split, longer), steps + (split < longer)};
  }
};

// The unit of work that this cluster takes in its turn of that number.
DEVICE_FUNCTION u32 UnitOf(const Params& params, u32 turn) {
  return blockIdx.x + turn * static_cast<u32>(params.clusters);
}

// A tile may reach past its operands, or lie wholly outside them if its cluster needs it for
// multicast.
struct Tile {
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int group;
  int result;    // The tile is in this matrix of the result.
  int part = 0;  // It is in this one of the results of `linears`, within which `n` counts.
  Steps steps;

  // The tile is in this matrix of A.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kContiguous ? 0 : group; }
};

// Returns the tile's weights and result. The second half of a gated tile has other weights.
DEVICE_FUNCTION const GemmPart& PartOf(const Params& params, const Tile& tile, int half = 0) {
  return params.matrices.parts[RESULTS > 1 ? tile.part : half];
}

// Says where one of a tile's weight rows comes from.
struct WeightRow {
  const GemmPart& part;
  int row;  // The last row stands in for those past it.

  static DEVICE_FUNCTION WeightRow Of(const Params& params, const Tile& tile, int index) {
    const int half = GATED && index >= kHalfRows;
    const int last = static_cast<int>(PartOf(params, tile).n) - 1;
    return {PartOf(params, tile, half), min(tile.n + index - half * kHalfRows, last)};
  }
};

// Each GEMM has all M rows. Its units are walked in bands of rows, so that those in flight share
// their operands in L2.
class DenseTiles {
 public:
  static constexpr bool kKnownAtLaunch = true;

  DEVICE_FUNCTION DenseTiles(const Params& params, const ClusterCoord& coord)
      : params_(params), coord_(coord) {}

  DEVICE_FUNCTION bool Find(u32 turn, Tile& tile) const {
    u32 unit = UnitOf(params_, turn);
    // A grid has no more clusters than units.
    if (turn != 0 && unit >= static_cast<u32>(params_.units)) return false;
    const u32 down = params_.units_m;
    const u32 across = params_.tiling.units_n;
    const u32 band = params_.tiling.band;
    int slice = 0;
    tile.result = tile.group = 0;
    u32 top = 0;
    u32 height = down;
    // A small GEMM, whose start counts most, is one band of one matrix.
    if ((down > band) | (unit >= down * across)) [[unlikely]] {
      if (unit >= down * across) [[unlikely]] {
        tile.result = unit / (down * across);
        unit -= tile.result * down * across;
        tile.group = tile.result / static_cast<u32>(params_.slices);
        slice = tile.result - tile.group * static_cast<u32>(params_.slices);
      }
      top = SmallQuotient(unit, band * across) * band;
      height = min(down - top, band);
    }
    u32 column = SmallQuotient(unit - top * across, height);
    const u32 row = top + unit - top * across - column * height;
    if constexpr (RESULTS > 1) {
      tile.part = params_.matrices.IndexOfTile<RESULTS>(column);
      column -= static_cast<u32>(PartOf(params_, tile).first_tile);
    }

    tile.m = (row * params_.tiling.cluster_m + coord_.peer_m) * TileHeight(params_);
    tile.m_end = params_.m;
    tile.n = (column * params_.tiling.cluster_n + coord_.peer_n) * ResultWidth(params_);
    tile.steps = Steps::OfSplit(params_, slice * coord_.splits + coord_.split);
    return true;
  }

 private:
  const Params& params_;
  ClusterCoord coord_;
};

// Visits only the tiles that hold rows, by the counts on the device.
class GroupedTiles {
 public:
  static constexpr bool kKnownAtLaunch = false;

  DEVICE_FUNCTION GroupedTiles(const Params& params, const ClusterCoord& coord)
      : params_(params),
        peer_(coord.peer_n),
        steps_(Steps::OfSplit(params, coord.split)),
        window_(params.row_counts, params.groups, params.m, params.tiling.units_n) {}

  DEVICE_FUNCTION bool Find(u32 turn, Tile& tile) {
    GroupOfTile found;
    if (!window_.Find(UnitOf(params_, turn), found)) return false;
    tile.group = found.group;
    tile.m = found.first_row + found.index % found.down * BLOCK_M;
    tile.m_end = found.row_end;
    tile.n = (found.index / found.down * params_.tiling.cluster_n + peer_) * ResultWidth(params_);
    tile.result = tile.batch();
    tile.steps = steps_;
    return true;
  }

 private:
  const Params& params_;
  int peer_;
  Steps steps_;
  GroupWindow<WarpLanes, BLOCK_M, kGrouping == Grouping::kContiguous> window_;
};

// A warp calls Find together, for turns 0, 1, 2 and on. It returns false once there are no more.
#if GROUPING
using Tiles = GroupedTiles;
#else
using Tiles = DenseTiles;
#endif
