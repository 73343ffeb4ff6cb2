// This is split-K among threads: each split's partials go to the workspace, and a second launch
// adds them in a fixed order. Grouped GEMMs are never split.
#pragma once

#include "kernels_src/gemm/cpu/epilogue.cuh"

DEVICE_FUNCTION u8* RowOfPartial(const Params& p, i64 part, i64 batch, i64 row) {
  return p.parts.Row(part, batch * p.m + row);
}

// Takes one of the tile's rows when its K split is done.
template <bool kMasked>
DEVICE_FUNCTION void DeliverRow(const Params& p, const Tile& tile, i64 row, const float* sums) {
  if (p.split_k == 1) return FinishRow<kMasked>(p, tile, row, sums);
  u8* const target = RowOfPartial(p, tile.part, tile.batch, tile.row + row);
  __builtin_memcpy(target + tile.column * sizeof(float), sums, tile.columns * sizeof(float));
}

// The blocks share out the rows of all the GEMMs, and add them up in the first split-K partial.
extern "C" void cpu_reduce_partials(const Params* params, const Block* block) {
  const Params& p = *params;
  const Share rows = Share::Of(p.groups * p.m, *block);
  for (i64 index = rows.first; index < rows.end; ++index) {
    Tile tile = {};
    tile.batch = tile.b_batch = index / p.m;
    tile.row = index % p.m;
    tile.columns = p.n;
    float* const total = reinterpret_cast<float*>(RowOfPartial(p, 0, tile.batch, tile.row));
    for (i64 part = 1; part < p.split_k; ++part) {
      const u8* const more = RowOfPartial(p, part, tile.batch, tile.row);
      for (i64 i = 0; i < p.n; i += kLanes) {
        Write(total + i, Load<kF32>(total + i) + Load<kF32>(more + i * sizeof(float)));
      }
    }
    FinishRow<true>(p, tile, 0, total);
  }
}
