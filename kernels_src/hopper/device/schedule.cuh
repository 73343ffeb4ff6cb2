// Which tiles a block computes. A cluster takes every so-manyth unit of work, so a grid with a
// cluster for each unit and a persistent grid run the same code.
#pragma once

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

// A tile may reach past its operands, or lie wholly outside them to keep its peers company.
struct Tile {
  int m;      // Its first token.
  int m_end;  // The end of the tokens that count.
  int n;      // Its first weight row.
  int group;

  // Which matrix of A and of the result it is in.
  DEVICE_FUNCTION int batch() const { return kGrouping == Grouping::kStacked ? 0 : group; }
};

// The steps along K that a block takes in each tile.
struct Steps {
  int first;
  int count;

  DEVICE_FUNCTION Steps(const Params& params, const Seat& seat) {
    const u32 all = (params.k_bytes + kTokenStepBytes - 1) / kTokenStepBytes;
    first = all * seat.part / seat.parts;
    count = all * (seat.part + 1) / seat.parts - first;
  }
};

// Each product has all M rows. Tiles are walked in bands, so that those in flight share their
// operands in L2.
class DenseTiles {
 public:
  static constexpr bool kKnownAtLaunch = true;

  DEVICE_FUNCTION DenseTiles(const Params& params, const Seat& seat)
      : params_(params),
        peer_(seat.peer),
        units_m_(CeilDiv(params.m, BLOCK_M * params.cluster_m)),
        units_n_(CeilDiv(params.n, BLOCK_N * params.cluster_n)) {}

  DEVICE_FUNCTION bool Find(u32 unit, Tile& tile) const {
    const u32 band = params_.band;
    tile.group = unit / (units_m_ * units_n_);
    unit %= units_m_ * units_n_;
    const u32 top = unit / (band * units_n_) * band;
    const u32 height = min(band, units_m_ - top);
    unit -= top * units_n_;

    const int cluster_m = params_.cluster_m;
    const int cluster_n = params_.cluster_n;
    tile.m = ((top + unit % height) * cluster_m + (cluster_m > 1 ? peer_ : 0)) * BLOCK_M;
    tile.n = (unit / height * cluster_n + (cluster_n > 1 ? peer_ : 0)) * BLOCK_N;
    tile.m_end = params_.m;
    return tile.group < params_.groups;
  }

 private:
  const Params& params_;
  int peer_;
  u32 units_m_;
  u32 units_n_;
};

DEVICE_FUNCTION int ClampedRows(const Params& params, int group) {
  return min(max(params.row_counts[group], i64{0}), params.m);
}

// Only the tiles that hold rows, by the counts on the device. A warp keeps a window of 32 groups,
// one in each lane, and so must call Find together and with rising units.
class GroupedTiles {
 public:
  static constexpr bool kKnownAtLaunch = false;

  DEVICE_FUNCTION GroupedTiles(const Params& params, const Seat& seat)
      : params_(params),
        peer_(seat.peer),
        units_n_(CeilDiv(params.n, BLOCK_N * params.cluster_n)) {}

  DEVICE_FUNCTION bool Find(u32 unit, Tile& tile) {
    while (unit >= InLane(unit_end_, kWarpThreads - 1)) {
      if (first_group_ + kWarpThreads >= params_.groups) return false;
      MoveWindow();
    }
    const int lane = __popc(__ballot_sync(kAllLanes, unit >= unit_end_));
    const int rows = InLane(rows_, lane);
    const u32 height = CeilDiv(rows, BLOCK_M);
    unit -= InLane(unit_end_, lane) - height * units_n_;

    tile.group = first_group_ + lane;
    tile.m_end = InLane(row_end_, lane);
    tile.m = tile.m_end - rows + unit % height * BLOCK_M;
    tile.n = (unit / height * static_cast<int>(params_.cluster_n) + peer_) * BLOCK_N;
    return true;
  }

 private:
  static DEVICE_FUNCTION u32 InLane(u32 value, int lane) {
    return __shfl_sync(kAllLanes, value, lane);
  }

  // The sum of `value` over this lane and those below it, and `before`, or `most` if that is less.
  static DEVICE_FUNCTION u32 RunningSum(u32 value, u32 before, u32 most) {
#pragma unroll
    for (int distance = 1; distance < kWarpThreads; distance *= 2) {
      const u32 lower = __shfl_up_sync(kAllLanes, value, distance);
      if (Lane() >= distance) value = min(value + lower, most);
    }
    return min(before + value, most);
  }

  DEVICE_FUNCTION void MoveWindow() {
    first_group_ += kWarpThreads;
    const int group = first_group_ + Lane();
    rows_ = group < params_.groups ? ClampedRows(params_, group) : 0;
    if constexpr (kGrouping == Grouping::kStacked) {
      const u32 before = InLane(row_end_, kWarpThreads - 1);
      row_end_ = RunningSum(rows_, before, params_.m);
      const u32 row_begin = __shfl_up_sync(kAllLanes, row_end_, 1);
      rows_ = row_end_ - (Lane() == 0 ? before : row_begin);
    } else {
      row_end_ = rows_;
    }
    const u32 units = CeilDiv(rows_, BLOCK_M) * units_n_;
    unit_end_ = RunningSum(units, InLane(unit_end_, kWarpThreads - 1), ~0U);
  }

  const Params& params_;
  int peer_;
  u32 units_n_;
  int first_group_ = -kWarpThreads;
  u32 rows_ = 0;
  u32 row_end_ = 0;
  u32 unit_end_ = 0;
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
