// A GEMM for few rows, where both operands run along K. Packing B would cost more than the
// arithmetic, so B is read once, where it lies, and each result is a dot product.
#include "kernels_src/gemm/cpu/pack.cuh"
#include "kernels_src/gemm/cpu/partials.cuh"

// Adds the products of kMicroM packed rows of A and up to kMicroN lines of B to `sums`.
DEVICE_FUNCTION void MultiplyMicroTile(const float* a, i64 a_pitch, const Piece& b, i64 column,
                                       float* sums, i64 sums_pitch) {
  Floats tile[kMicroM][kMicroN] = {};
  const auto accumulate = [&](i64 k, auto load) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int j = 0; j < kMicroN; ++j) {
      // Past the edge of B the last line stands in, for accumulators that are never stored.
      const Floats weights = load(b.At(Min(column + j, b.lines - 1), k));
#pragma GCC unroll 8
      for (int i = 0; i < kMicroM; ++i) tile[i][j] += Load<kF32>(a + i * a_pitch + k) * weights;
    }
  };
  // The ragged end goes first: a call after the loop would keep the accumulators out of registers.
  const i64 ragged = b.width % kLanes;
  const i64 whole = b.width - ragged;
  if (ragged > 0) accumulate(whole, [&](const u8* at) { return LoadEdge<kInType>(at, ragged); });
  for (i64 k = 0; k < whole; k += kLanes) {
    accumulate(k, [](const u8* at) { return Load<kInType>(at); });
  }
#pragma GCC unroll 8
  for (int i = 0; i < kMicroM; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kMicroN; ++j) sums[i * sums_pitch + j] += SumOfLanes(tile[i][j]);
  }
}

// `scratch` has the parts that DotFamily::ScratchFloats counts.
static void MultiplyTile(const Params& p, const Tile& tile, float* scratch) {
  const i64 a_pitch = p.block_k + 16;  // It keeps rows from sharing the sets of a cache.
  float* const packed_a = scratch;
  float* const sums = packed_a + p.block_m * a_pitch;
  const i64 padded_rows = CeilDiv(tile.rows, kMicroM) * kMicroM;
  __builtin_memset(sums, 0, padded_rows * p.block_n * sizeof(float));
  for (i64 k = tile.k; k < tile.k_end; k += p.block_k) {
    const i64 depth = Min(p.k - k, p.block_k);
    const Piece a = Piece::Of<true>(p.a, tile.batch, tile.row, tile.rows, k, depth);
    const Piece b = Piece::Of<true>(p.b, tile.b_batch, tile.column, tile.columns, k, depth);
    PackLines<true>(a, padded_rows, packed_a, a_pitch);
    for (i64 column = 0; column < tile.columns; column += kMicroN) {
      for (i64 row = 0; row < tile.rows; row += kMicroM) {
        MultiplyMicroTile(packed_a + row * a_pitch, a_pitch, b, column,
                          sums + row * p.block_n + column, p.block_n);
      }
    }
  }
  for (i64 row = 0; row < tile.rows; ++row) DeliverRow<true>(p, tile, row, sums + row * p.block_n);
}

extern "C" void cpu_dot(const Params* params, const Block* block) {
  const Params& p = *params;
  ForEachTile(p, *block, [&](const Tile& tile) {
    if (tile.rows > 0) MultiplyTile(p, tile, static_cast<float*>(block->scratch));
    ZeroUnusedRows(p, tile);
  });
}
