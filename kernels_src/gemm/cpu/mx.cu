// A GEMM of quantized operands. A block dequantizes a slab of either to floats, and takes the dot
// products of their rows.
#include "kernels_src/device/prepacked.cuh"
#include "kernels_src/gemm/cpu/epilogue.cuh"

using gemmtune::cpu::QuantizedParams;

// Some rows of an operand as floats, for one stretch of K.
struct Slab {
  float* data;
  i64 pitch;
  i64 first_row;
  i64 rows;

  // Past the edge the last row stands in, for accumulators that are never stored.
  float* Row(i64 row) const { return data + Min(row, rows - 1) * pitch; }
};

// Zeros fill the last vector of a token's row. Prepacked weights have finite padding there.
class Dequantizer {
 public:
  Dequantizer() {
    for (u32 code = 0; code < kCodes; ++code) values_[code] = Elements::ToFloat(code);
  }

  void Dequantize(const Operand& packed, const Operand& scales, i64 k, i64 depth,
                  const Slab& slab) const {
    for (i64 row = 0; row < slab.rows; ++row) {
      for (i64 i = 0; i < depth; i += kRun) {
        const u8* const codes = packed.Row(0, slab.first_row + row) + (k + i) / 8 * Elements::kBits;
        const float scale = ScaleAt(scales.data, scales.pitch, slab.first_row + row, k + i);
        if (depth - i >= kRun) {
          DequantizeRun(codes, scale, kRun, slab.Row(row) + i);
        } else {
          DequantizeRun(codes, scale, depth - i, slab.Row(row) + i);
        }
      }
    }
  }

  void Dequantize(const PrepackedMatrix& weights, i64 k, i64 depth, const Slab& slab) const {
    constexpr int kBlock = 32 * kPairsOfWord;  // The packing keeps these elements together.
    for (i64 row = 0; row < slab.rows; ++row) {
      const u32 index = slab.first_row + row;
      for (i64 i = 0; i < depth; i += kBlock) {
        const u8* const codes = weights.Codes(index) + (k + i) / 8 * Elements::kBits;
#pragma GCC unroll 8
        for (int run = 0; run < kBlock; run += kRun) {
          const float zero = weights.ZeroPoint(index, k + i + run);
          const float scale = weights.BlockScale(index, k + i + run) * weights.RowFactor(index);
#pragma GCC unroll 32
          for (int j = run; j < run + kRun; ++j) {
            const float weight =
                (values_[Elements::CodeAt(codes, weights.PositionOf(j))] - zero) * scale;
            slab.Row(row)[i + j] = weight;
          }
        }
      }
    }
  }

 private:
  static constexpr u32 kCodes = 1U << Elements::kBits;
  static constexpr int kRun = SCALE_K % 32 == 0 ? 32 : 16;  // These elements share a scale.

  DEVICE_FUNCTION void DequantizeRun(const u8* codes, float scale, int count,
                                     float* __restrict target) const {
#pragma GCC unroll 32
    for (int i = 0; i < kRun; ++i) {
      target[i] = i < count ? values_[Elements::CodeAt(codes, i)] * scale : 0;
    }
  }

  float values_[kCodes];
};

static void WidenTokens(const Operand& plain, i64 k, i64 depth, const Slab& slab) {
  for (i64 row = 0; row < slab.rows; ++row) {
    for (i64 i = 0; i < depth; i += kLanes) {
      const u8* const source = plain.Row(0, slab.first_row + row) + (k + i) * kBytesOf<kInType>;
      Write(slab.Row(row) + i, LoadUpTo<kInType, true>(source, depth - i));
    }
  }
}

static void GatherTokens(const Operand& plain, const PrepackedMatrix& weights, i64 k, i64 depth,
                         const Slab& slab) {
  for (i64 row = 0; row < slab.rows; ++row) {
    const u8* const token = plain.Row(0, slab.first_row + row);
    for (i64 i = 0; i < CeilDiv(depth, kLanes) * kLanes; ++i) {
      slab.Row(row)[i] = i < depth ? LoadNumber<kInType>(token, weights.TokenColumn(k + i)) : 0;
    }
  }
}

DEVICE_FUNCTION void AddMicroTile(const Slab& a, const Slab& b, i64 row, i64 column, i64 depth,
                                  float* sums, i64 sums_pitch) {
  Floats tile[kMicroM][kMicroN] = {};
  for (i64 k = 0; k < depth; k += kLanes) {
#pragma GCC unroll 8
    for (int at = 0; at < kMicroM * kMicroN; ++at) {
      const int i = at / kMicroN;
      const int j = at % kMicroN;
      tile[i][j] += Load<kF32>(a.Row(row + i) + k) * Load<kF32>(b.Row(column + j) + k);
    }
  }
#pragma GCC unroll 8
  for (int at = 0; at < kMicroM * kMicroN; ++at) {
    const int i = at / kMicroN;
    const int j = at % kMicroN;
    sums[(row + i) * sums_pitch + column + j] += SumOfLanes(tile[i][j]);
  }
}

static void MultiplyTile(const QuantizedParams& p, const Tile& tile, float* scratch) {
  const i64 pitch = p.block_k + 16;  // It keeps rows from sharing the sets of a cache.
  const Slab a = {scratch, pitch, tile.row, tile.rows};
  const Slab b = {a.data + p.block_m * pitch, pitch, tile.column, tile.columns};
  float* const sums = b.data + p.block_n * pitch;
  __builtin_memset(sums, 0, CeilDiv(a.rows, kMicroM) * kMicroM * p.block_n * sizeof(float));

  const Dequantizer dequantizer;
  const PrepackedMatrix weights{p.b.Row(tile.b_batch, 0), p.sections};
  for (i64 k = 0; k < p.k; k += p.block_k) {
    const i64 depth = Min(p.k - k, p.block_k);
    if (p.a_scale.data != nullptr) {
      dequantizer.Dequantize(p.a, p.a_scale, k, depth, a);
    } else if (p.sections.order != 0) {
      GatherTokens(p.a, weights, k, depth, a);
    } else {
      WidenTokens(p.a, k, depth, a);
    }
#if PREPACKED
    dequantizer.Dequantize(weights, k, depth, b);
#else
    dequantizer.Dequantize(p.b, p.b_scale, k, depth, b);
#endif
    for (i64 column = 0; column < b.rows; column += kMicroN) {
      for (i64 row = 0; row < a.rows; row += kMicroM) {
        AddMicroTile(a, b, row, column, depth, sums, p.block_n);
      }
    }
  }
  for (i64 row = 0; row < a.rows; ++row) FinishRow<true>(p, tile, row, sums + row * p.block_n);
}

extern "C" void cpu_mx(const QuantizedParams* params, const Block* block) {
  const QuantizedParams p = *params;
  ForEachTile(p, *block, [&](const Tile& tile) {
    MultiplyTile(p, tile, static_cast<float*>(block->scratch));
  });
}
