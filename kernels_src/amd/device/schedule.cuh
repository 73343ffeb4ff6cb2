// Which tiles a block computes. A unit of work is a tile's part of K, and a block takes every
// so-manyth, so a grid with a block for each unit and a persistent grid run the same code.
#pragma once

#include "kernels_src/amd/device/settings.cuh"
#include "kernels_src/amd/device/tile_order.cuh"

// A tile may reach past its operands.
struct Tile {
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int group;

  // Which matrix of A and of the result it is in.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kStacked ? 0 : group; }
};

// Each product has all M rows.
class DenseTiles {
 public:
  DEVICE_FUNCTION explicit DenseTiles(const Params& params) : params_(params) {}

  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) const {
    const u32 down = CeilDiv(params_.m, BLOCK_M);
    const u32 across = CeilDiv(params_.n, BLOCK_N);
    const Place place = PlaceInBands(index % (down * across), down, across, params_.band);
    tile.group = index / (down * across);
    tile.m = place.row * BLOCK_M;
    tile.m_end = params_.m;
    tile.n = place.column * BLOCK_N;
    return true;
  }

 private:
  const Params& params_;
};

DEVICE_FUNCTION u32 ClampedRows(const Params& params, int group) {
  const i64 count = LoadGlobal<i64>(params.row_counts + group * sizeof(i64));
  return count < 0 ? 0 : Min(count, params.m);
}

// Only the tiles that hold rows, by the counts on the device. A wave keeps a window of groups, one
// in each lane, and so must call Find together and with rising indices.
class GroupedTiles {
 public:
  DEVICE_FUNCTION explicit GroupedTiles(const Params& params)
      : params_(params), across_(CeilDiv(params.n, BLOCK_N)) {}

  DEVICE_FUNCTION bool Find(u32 index, Tile& tile) {
    while (index >= InLane(tile_end_, kLastLane)) {
      if (first_group_ + kWaveLanes >= params_.groups) return false;
      MoveWindow();
    }
    const u32 lane = CountLanes(index >= tile_end_);
    const u32 rows = InLane(rows_, lane);
    const u32 down = CeilDiv(rows, BLOCK_M);
    const u32 first_tile = InLane(tile_end_, lane) - down * across_;
    const Place place = PlaceInBands(index - first_tile, down, across_, params_.band);

    tile.group = first_group_ + lane;
    tile.m_end = InLane(row_end_, lane);
    tile.m = tile.m_end - rows + place.row * BLOCK_M;
    tile.n = place.column * BLOCK_N;
    return true;
  }

 private:
  static constexpr u32 kLastLane = kWaveLanes - 1;

  // The sum of `value` over this lane and those below it, and `before`, or `most` if that is less.
  static DEVICE_FUNCTION u32 RunningSum(u32 value, u32 before, u32 most) {
#pragma unroll
    for (u32 distance = 1; distance < kWaveLanes; distance *= 2) {
      const u32 lower = Shuffle(value, Lane() - distance);
      if (Lane() >= distance) value = Min(value + lower, most);
    }
    return Min(before + value, most);
  }

  DEVICE_FUNCTION void MoveWindow() {
    first_group_ += kWaveLanes;
    const int group = first_group_ + Lane();
    rows_ = group < params_.groups ? ClampedRows(params_, group) : 0;
    if constexpr (kGrouping == Grouping::kStacked) {
      const u32 before = InLane(row_end_, kLastLane);
      row_end_ = RunningSum(rows_, before, params_.m);
      const u32 row_begin = Shuffle(row_end_, Lane() - 1);
      rows_ = row_end_ - (Lane() == 0 ? before : row_begin);
    } else {
      row_end_ = rows_;
    }
    tile_end_ = RunningSum(CeilDiv(rows_, BLOCK_M) * across_, InLane(tile_end_, kLastLane), ~0U);
  }

  const Params& params_;
  u32 across_;
  int first_group_ = -kWaveLanes;
  u32 rows_ = 0;
  u32 row_end_ = 0;
  u32 tile_end_ = 0;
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
