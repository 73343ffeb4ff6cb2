// Assigns tiles to CTAs. Each takes them in a grid-stride loop, so a grid with a CTA for each tile
// and a persistent grid run the same code.
#pragma once

#include "kernels_src/device/group_window.cuh"
#include "kernels_src/device/tile_order.cuh"
#include "kernels_src/device/warp_lanes.cuh"
#include "kernels_src/gemm/sm80/device/settings.cuh"

DEVICE_FUNCTION u32 CeilDiv(u32 value, u32 divisor) { return (value + divisor - 1) / divisor; }

// This is one K split of a tile. It may reach past the operands' edges.
struct Tile {
  int group;  // In a batched GEMM it indexes the batch.
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int part;
  int k;
  int k_end;

  DEVICE_FUNCTION int steps() const { return CeilDiv(k_end - k, kBlockK); }
  // The tile is in this matrix of A and of the result.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kContiguous ? 0 : group; }
};

// Each GEMM has all M rows. A tile's K splits are neighbours.
class DenseTiles {
 public:
  static constexpr bool kKnownAtLaunch = true;

  DEVICE_FUNCTION explicit DenseTiles(const Params& params) : params_(params) {}

  // False past the last.
  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) const {
    const u32 down = CeilDiv(params_.m, kBlockM);
    const u32 across = CeilDiv(params_.n, kBlockN);
    const u32 parts = params_.split_k;
    if (index >= down * across * parts * static_cast<u32>(params_.groups)) return false;

    // A division takes hundreds of cycles ahead of the first load, and most calls need few.
    tile.part = parts > 1 ? index % parts : 0;
    if (parts > 1) index /= parts;
    tile.group = params_.groups > 1 ? index / (down * across) : 0;
    index -= tile.group * down * across;
    const TilePlace place =
        down > 1 ? PlaceInBands(index, down, across, kBand) : TilePlace{0, index};

    tile.k = tile.part * params_.split_depth;
    tile.k_end = min(tile.k + params_.split_depth, params_.k);
    tile.m = place.row * kBlockM;
    tile.m_end = params_.m;
    tile.n = place.column * kBlockN;
    return true;
  }

 private:
  // In a band this many tiles high, those that a device holds at once cover about a square.
  static constexpr u32 kBand = 16;

  const Params& params_;
};

// Visits only the tiles that hold rows, by the counts on the device, which the previous kernel may
// write.
class GroupedTiles {
 public:
  static constexpr bool kKnownAtLaunch = false;

  DEVICE_FUNCTION explicit GroupedTiles(const Params& params)
      : params_(params),
        window_(params.row_counts, params.groups, params.m, CeilDiv(params.n, kBlockN)) {}

  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) {
    GroupOfTile found;
    if (!window_.Find(index, found)) return false;
    tile.group = found.group;
    tile.m = found.first_row + found.index % found.down * kBlockM;
    tile.m_end = found.row_end;
    tile.n = found.index / found.down * kBlockN;
    tile.part = 0;
    tile.k = 0;
    tile.k_end = params_.k;
    return true;
  }

 private:
  const Params& params_;
  GroupWindow<WarpLanes, kBlockM, kGrouping == Grouping::kContiguous> window_;
};

#if GROUPING
using Tiles = GroupedTiles;
#else
using Tiles = DenseTiles;
#endif
