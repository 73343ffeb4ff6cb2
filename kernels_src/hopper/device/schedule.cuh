// Which tiles a block computes. A cluster takes every so-manyth unit of work, so a grid with a
// cluster for each unit and a persistent grid run the same code.
#pragma once

#include "kernels_src/common/group_window.cuh"
#include "kernels_src/common/tile_order.cuh"
#include "kernels_src/common/warp_lanes.cuh"
#include "kernels_src/hopper/device/settings.cuh"

// A block's place in its cluster. The blocks of a cluster compute `peers` neighbouring tiles, which
// share an operand, and each tile's K is split `parts` ways.
struct Seat {
  int peers;
  int parts;
  int peer;
  int part;

  DEVICE_FUNCTION explicit Seat(const Params& params)
      : peers(params.cluster_m * params.cluster_n), parts(params.split_k) {
    const u32 rank = blockIdx.x % static_cast<u32>(size());
    peer = rank % peers;
    part = rank / peers;
  }

  DEVICE_FUNCTION int size() const { return peers * parts; }
  DEVICE_FUNCTION int RankOf(int a_part, int a_peer) const { return a_part * peers + a_peer; }
};

// The steps along K that a block takes in a tile.
struct Steps {
  int first;
  int count;

  // Share `index` of `shares` that differ by one step at most.
  static DEVICE_FUNCTION Steps Share(const Params& params, u32 index, u32 shares) {
    const u32 all = (params.k_bytes + kTokenStepBytes - 1) / kTokenStepBytes;
    const u32 each = all / shares;
    const u32 longer = all % shares;
    return {static_cast<int>(index * each + min(index, longer)),
            static_cast<int>(each + (index < longer))};
  }
};

// A tile may reach past its operands, or lie wholly outside them to keep its peers company.
struct Tile {
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int group;
  int result;  // Which matrix of the result it is in.
  Steps steps;

  // Which matrix of A it is in.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kStacked ? 0 : group; }
};

// Each product has all M rows.
class DenseTiles {
 public:
  static constexpr bool kKnownAtLaunch = true;

  DEVICE_FUNCTION DenseTiles(const Params& params, const Seat& seat)
      : params_(params),
        seat_(seat),
        units_m_(CeilDiv(params.m, BLOCK_M * params.cluster_m)),
        units_n_(CeilDiv(params.n, TileWidth(params) * params.cluster_n)) {}

  DEVICE_FUNCTION bool Find(u32 unit, Tile& tile) const {
    const u32 slices = params_.slices;
    tile.result = unit / (units_m_ * units_n_);
    tile.group = tile.result / slices;
    tile.steps = Steps::Share(params_, tile.result % slices * seat_.parts + seat_.part,
                              slices * seat_.parts);

    const TilePlace place =
        PlaceInBands(unit % (units_m_ * units_n_), units_m_, units_n_, params_.band);
    const int cluster_m = params_.cluster_m;
    const int cluster_n = params_.cluster_n;
    tile.m = (place.row * cluster_m + (cluster_m > 1 ? seat_.peer : 0)) * BLOCK_M;
    tile.n = (place.column * cluster_n + (cluster_n > 1 ? seat_.peer : 0)) * TileWidth(params_);
    tile.m_end = params_.m;
    return tile.group < params_.groups;
  }

 private:
  const Params& params_;
  Seat seat_;
  u32 units_m_;
  u32 units_n_;
};

// Only the tiles that hold rows, by the counts on the device. A warp calls Find together, and with
// rising units.
class GroupedTiles {
 public:
  static constexpr bool kKnownAtLaunch = false;

  DEVICE_FUNCTION GroupedTiles(const Params& params, const Seat& seat)
      : params_(params),
        peer_(seat.peer),
        steps_(Steps::Share(params, seat.part, seat.parts)),
        window_(params.row_counts, params.groups, params.m,
                CeilDiv(params.n, TileWidth(params) * params.cluster_n)) {}

  DEVICE_FUNCTION bool Find(u32 unit, Tile& tile) {
    GroupOfTile found;
    if (!window_.Find(unit, found)) return false;
    tile.group = found.group;
    tile.m = found.first_row + found.index % found.down * BLOCK_M;
    tile.m_end = found.row_end;
    tile.n = (found.index / found.down * static_cast<int>(params_.cluster_n) + peer_) *
             TileWidth(params_);
    tile.result = tile.batch();
    tile.steps = steps_;
    return true;
  }

 private:
  const Params& params_;
  int peer_;
  Steps steps_;
  GroupWindow<WarpLanes, BLOCK_M, kGrouping == Grouping::kStacked> window_;
};

#if GROUPING
using Tiles = GroupedTiles;
#else
using Tiles = DenseTiles;
#endif

// A block's tiles, one after another.
class Schedule {
 public:
  DEVICE_FUNCTION Schedule(const Params& params, const Seat& seat)
      : tiles_(params, seat), unit_(blockIdx.x / seat.size()), stride_(gridDim.x / seat.size()) {}

  // False once there are no more.
  DEVICE_FUNCTION bool Next(Tile& tile) {
    const bool found = tiles_.Find(unit_, tile);
    unit_ += stride_;
    return found;
  }

 private:
  Tiles tiles_;
  u32 unit_;
  u32 stride_;
};
