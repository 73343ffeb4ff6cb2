// Assigns tiles to blocks. A unit of work is one K split of a tile, and a block takes them in a
// grid-stride loop, so a grid with a block for each unit and a persistent grid run the same code.
#pragma once

#include "kernels_src/device/group_window.cuh"
#include "kernels_src/device/tile_order.cuh"
#include "kernels_src/gemm/amd/device/chiplets.cuh"
#include "kernels_src/gemm/amd/device/settings.cuh"

// A tile may reach past its operands.
struct Tile {
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int group;

  // The tile is in this matrix of A and of the result.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kContiguous ? 0 : group; }
};

// Each GEMM has all M rows.
class DenseTiles {
 public:
  DEVICE_FUNCTION explicit DenseTiles(const Params& params) : params_(params) {}

  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) const {
    const u32 down = CeilDiv(params_.m, BLOCK_M);
    const u32 across = CeilDiv(params_.n, BLOCK_N);
    const TilePlace place = PlaceInBands(index % (down * across), down, across, params_.band);
    tile.group = index / (down * across);
    tile.m = place.row * BLOCK_M;
    tile.m_end = params_.m;
    tile.n = place.column * BLOCK_N;
    return true;
  }

 private:
  const Params& params_;
};

// A wave, as GroupWindow uses it.
struct WaveLanes {
  static constexpr int kCount = kWaveLanes;

  static DEVICE_FUNCTION u32 Own() { return Lane(); }
  static DEVICE_FUNCTION u32 In(u32 value, u32 lane) { return InLane(value, lane); }
  static DEVICE_FUNCTION u32 Below(u32 value, u32 distance) {
    return Shuffle(value, Lane() - distance);
  }
  static DEVICE_FUNCTION u32 CountWhere(bool condition) { return CountLanes(condition); }
  static DEVICE_FUNCTION i64 LoadCount(const void* counts, int group) {
    return LoadGlobal<i64>(static_cast<const u8*>(counts) + group * sizeof(i64));
  }
};

DEVICE_FUNCTION u32 ClampedRows(const Params& params, int group) {
  return ClampedCount(WaveLanes::LoadCount(params.row_counts, group), params.m);
}

// Visits only the tiles that hold rows. A wave must call Find together, and with rising indices.
class GroupedTiles {
 public:
  DEVICE_FUNCTION explicit GroupedTiles(const Params& params)
      : params_(params),
        across_(CeilDiv(params.n, BLOCK_N)),
        window_(params.row_counts, params.groups, params.m, across_) {}

  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) {
    GroupOfTile found;
    if (!window_.Find(index, found)) return false;
    const TilePlace place = PlaceInBands(found.index, found.down, across_, params_.band);
    tile.group = found.group;
    tile.m = found.first_row + place.row * BLOCK_M;
    tile.m_end = found.row_end;
    tile.n = place.column * BLOCK_N;
    return true;
  }

 private:
  const Params& params_;
  u32 across_;
  GroupWindow<WaveLanes, BLOCK_M, kGrouping == Grouping::kContiguous> window_;
};

#if GROUPING
using Tiles = GroupedTiles;
#else
using Tiles = DenseTiles;
#endif

struct Unit {
  u32 index;
  Tile tile;
  u32 k;  // A multiple of BLOCK_K.
  u32 k_end;
};

// A block's units, one after another.
class Schedule {
 public:
  DEVICE_FUNCTION explicit Schedule(const Params& params) : params_(params), tiles_(params) {}

  // False once there are no more.
  DEVICE_FUNCTION bool Next(Unit& unit) {
    if (turn_ >= params_.units) return false;
    unit.index = UnitOfTurn(turn_, params_.units, params_.chiplets, params_.run);
    turn_ += params_.blocks;

    const u32 parts = params_.split_k;
    const u32 part = unit.index % parts;
    const u32 steps = CeilDiv(params_.k, BLOCK_K);
    unit.k = steps * part / parts * BLOCK_K;
    unit.k_end = Min<u32>(steps * (part + 1) / parts * BLOCK_K, params_.k);
    return tiles_.Find(unit.index / parts, unit.tile);
  }

 private:
  const Params& params_;
  Tiles tiles_;
  u32 turn_ = Block();
};
