// How a GEMM's result is cut into tiles and shared out among blocks.
#pragma once

#include "kernels_src/device/cpu_share.cuh"
#include "kernels_src/device/cpu_vector.cuh"
#include "kernels_src/gemm/cpu/params.cuh"

constexpr int kInType = IN_TYPE;
constexpr int kOutType = OUT_TYPE;
constexpr int kMicroM = MICRO_M;
constexpr int kMicroN = MICRO_N;

using gemmtune::cpu::Params;

// The numbers of gemmtune::Grouping.
enum class Grouping : i64 { kNone, kMasked, kContiguous };

// A rectangle of the result.
struct Tile {
  i64 batch;    // It indexes A, its scales and the result.
  i64 b_batch;  // It indexes B and its scales.
  i64 row, rows;
  i64 column, columns;
  i64 unused_rows;  // They follow `rows`, and are past the group's count.
  i64 part;         // It indexes the K splits.
  i64 k, k_end;
};

// Each GEMM has M rows to itself here, and a count may say how many of them are in use.
inline bool FindRowsOfBatch(const Params& p, i64 row_tile, Tile& tile) {
  const i64 row_tiles = CeilDiv(p.m, p.block_m);
  tile.batch = tile.b_batch = row_tile / row_tiles;
  if (tile.batch >= p.groups) return false;
  const i64 count =
      Grouping{p.grouping} == Grouping::kMasked ? Clamp(p.row_counts[tile.batch], p.m) : p.m;
  tile.row = row_tile % row_tiles * p.block_m;
  tile.rows = Clamp(count - tile.row, p.block_m);
  tile.unused_rows = Min(p.m - tile.row, p.block_m) - tile.rows;
  return true;
}

// The groups follow one another here. No tile has rows of two groups.
inline bool FindRowsOfStack(const Params& p, i64 row_tile, Tile& tile) {
  for (i64 group = 0, start = 0; group < p.groups; ++group) {
    const i64 count = Clamp(p.row_counts[group], p.m - start);
    if (row_tile * p.block_m < count) {
      tile.b_batch = group;
      tile.row = start + row_tile * p.block_m;
      tile.rows = Min(start + count - tile.row, p.block_m);
      return true;
    }
    row_tile -= CeilDiv(count, p.block_m);
    start += count;
  }
  return false;
}

// Calls `work` on each of this block's tiles. A persistent grid has a block for each thread, and
// they take the tiles in turn. Any other has a block for each tile, which goes to a free thread.
// The grid's y counts the K splits, which are whole blocks of it.
template <typename Work>
DEVICE_FUNCTION void ForEachTile(const Params& p, const Block& block, Work work) {
  const i64 column_tiles = CeilDiv(p.n, p.block_n);
  const Share steps = Share::Of(CeilDiv(p.k, p.block_k), block, 1);
  for (i64 index = block.index[0];; index += block.count[0]) {
    Tile tile = {};
    tile.part = block.index[1];
    tile.k = steps.first * p.block_k;
    tile.k_end = Min(steps.end * p.block_k, p.k);
    tile.column = index % column_tiles * p.block_n;
    tile.columns = Min(p.n - tile.column, p.block_n);
    const bool found = Grouping{p.grouping} == Grouping::kContiguous
                           ? FindRowsOfStack(p, index / column_tiles, tile)
                           : FindRowsOfBatch(p, index / column_tiles, tile);
    if (!found) return;
    work(tile);
  }
}
