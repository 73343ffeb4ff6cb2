// Adds a residual to finished accumulators, in their own layout. A place past the edge takes the
// last token's or column's, so that no branch comes between the loads.
#pragma once

#include "kernels_src/gemm/sm90/device/factors.cuh"

// `token` and `column` say where the fragment starts in its tile.
DEVICE_FUNCTION void AddResidual(const Params& params, const Tile& tile, int token, int column,
                                 Fragment& results) {
#if RESIDUAL
  const int last_column = static_cast<int>(params.n) - 1;
  const auto row = [&](int offset) {
    return params.residual.Row(min(tile.m + token + offset, tile.m_end - 1));
  };
  const auto widened = [](u32 bits) { return Factor{1, bits}.Bias(); };
  if constexpr (!kSwapped && RESIDUAL_PAIRS) {
    const int first = min(tile.n + column + Lane() % 4 * 2, last_column - 1);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 pair = *reinterpret_cast<const u32*>(row(Lane() / 4 + half * 8) + first * 2);
      results[2 * half] += widened(pair);
      results[2 * half + 1] += widened(pair >> 16);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int down = Lane() / 4 + i / 2 * 8;
      const int across = Lane() % 4 * 2 + i % 2;
      const u16* const elements = reinterpret_cast<const u16*>(row(kSwapped ? across : down));
      results[i] +=
          widened(elements[min(tile.n + column + (kSwapped ? down : across), last_column)]);
    }
  }
#endif
}

// The consumers of a tile bring its residual into L2, before their main loop.
DEVICE_FUNCTION void PrefetchResidual(const Params& params, const Tile& tile) {
  if constexpr (!RESIDUAL) return;
  constexpr u32 kSectorColumns = 16;
  constexpr u32 kRowSectors = BLOCK_N / kSectorColumns + 1;
  constexpr u32 kTileThreads = kConsumersOfTile * kWarpgroupThreads;
  const u32 tokens = max(min(TileHeight(params), tile.m_end - tile.m), 0);
#pragma unroll 1
  for (u32 i = threadIdx.x % kTileThreads; i < tokens * kRowSectors; i += kTileThreads) {
    const u32 column =
        min(tile.n + i % kRowSectors * kSectorColumns, static_cast<u32>(params.n) - 1);
    PrefetchSector(params.residual.Row(tile.m + i / kRowSectors) + column * 2);
  }
  __syncwarp();
}
