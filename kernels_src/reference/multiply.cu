// The reference for GEMMs: a block widens a slab of either operand to floats, and each of its
// threads sums patches of the result from them, in order of K.
#include "kernels_src/reference/portable.cuh"
#ifdef ELEMENT_TYPE
#include "kernels_src/device/prepacked.cuh"
#endif

namespace reference {

#ifdef __AVX__
constexpr int kVectorFloats = 8;
#else
constexpr int kVectorFloats = 4;
#endif

constexpr int kTile = MultiplyParameters::kTile;
constexpr int kTileBits = 7;
static_assert(kTile == 1 << kTileBits);
constexpr int kDepth = kOnGpu ? 16 : 64;
constexpr int kPatchRows = kOnGpu ? 8 : 4;
constexpr int kPatchCols = kOnGpu ? 8 : 2 * kVectorFloats;
constexpr int kPatchesAcross = kTile / kPatchCols;
constexpr int kPatchesPerThread = kTile / kPatchRows * kPatchesAcross / kThreads;

// The padding spreads a column over the banks of shared memory.
struct alignas(64) Slab {
  float at[kDepth][kTile + 4];
};

struct Patch {
  float at[kPatchRows][kPatchCols];
};

// One operand's part in a tile: `lines` of the rows of A or the columns of B, from `first` on.
struct Strip {
  const Tensor& tensor;
  const Tensor& scales;
  bool k_major;
  i64 batch;
  i64 first;
  i64 lines;
};

template <int kType>
DEVICE_FUNCTION void StageAs(const Strip& strip, i64 first_k, i64 depth, int thread, Slab& slab) {
  constexpr int kSize = sizeof(Storage<kType>);
  const i64 line_bytes = strip.k_major ? strip.tensor.pitch : kSize;
  const i64 k_bytes = strip.k_major ? kSize : strip.tensor.pitch;
  const char* const corner =
      RowOf(strip.tensor, strip.batch, 0) + strip.first * line_bytes + first_k * k_bytes;
  // A CPU stages only the lines of the patches that are in use, up to a power of two.
  int line_bits = kTileBits;
  while (!kOnGpu && 1 << (line_bits - 1) >= kPatchCols && 1 << (line_bits - 1) >= strip.lines)
    --line_bits;
  for (int step = 0; step < (kDepth << line_bits) / kThreads; ++step) {
    const unsigned i = step * kThreads + thread;
    const unsigned k = strip.k_major ? i % kDepth : i >> line_bits;
    const unsigned line = strip.k_major ? i / kDepth : i & ((1 << line_bits) - 1);
    // With no branch around it, a thread's loads are all in flight at once.
    const bool inside = k < depth && line < strip.lines;
    const float value =
        LoadNumber<kType>(corner + (inside ? line * line_bytes + k * k_bytes : 0), 0);
    slab.at[k][line] = inside ? value : 0;
  }
}

// Calls visit(which of the thread's, first row, first column) for the patches that are in use.
template <typename Visit>
DEVICE_FUNCTION void ForEachPatch(const Strip& a, const Strip& b, int thread, Visit visit) {
  for (int own = 0; own < kPatchesPerThread; ++own) {
    const unsigned patch = own * kThreads + thread;
    const int row = patch / kPatchesAcross * kPatchRows;
    const int col = patch % kPatchesAcross * kPatchCols;
    if (row < a.lines && col < b.lines) visit(own, row, col);
  }
}

DEVICE_FUNCTION void Accumulate(const Slab& a, const Slab& b, int row, int col, Patch& sums) {
#if defined(__CUDACC_RTC__) || defined(__HIP__)
#pragma unroll 2
  for (int k = 0; k < kDepth; ++k) {
    for (int r = 0; r < kPatchRows; ++r) {
      for (int c = 0; c < kPatchCols; ++c) sums.at[r][c] += a.at[k][row + r] * b.at[k][col + c];
    }
  }
#else
  // The host's compiler does not find these vectors by itself.
  using Vector = float __attribute__((vector_size(4 * kVectorFloats)));
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    Vector vector;
  };
  auto* const stored = reinterpret_cast<Unaligned*>(sums.at);
  Vector held[2 * kPatchRows];
  for (int i = 0; i < 2 * kPatchRows; ++i) held[i] = stored[i].vector;
  for (int k = 0; k < kDepth; ++k) {
    const auto* const weights = reinterpret_cast<const Unaligned*>(&b.at[k][col]);
    for (int i = 0; i < 2 * kPatchRows; ++i)
      held[i] += a.at[k][row + i / 2] * weights[i % 2].vector;
  }
  for (int i = 0; i < 2 * kPatchRows; ++i) stored[i].vector = held[i];
#endif
}

DEVICE_FUNCTION float EntryOr(const Tensor& vector, i64 batch, i64 index, float absent) {
  return vector.data == nullptr ? absent : Load(vector.type, RowOf(vector, batch, 0), index);
}

// Fills the slab with value(the operand's row, k).
template <typename Value>
DEVICE_FUNCTION void StageEach(const Strip& strip, i64 first_k, i64 depth, int thread, Slab& slab,
                               Value value) {
  for (unsigned i = thread; i < kDepth * kTile; i += kThreads) {
    const unsigned k = i % kDepth;
    const unsigned line = i / kDepth;
    slab.at[k][line] = k < depth && line < strip.lines ? value(strip.first + line, first_k + k) : 0;
  }
}

// Block scales are applied here, and row scales to the sums.
DEVICE_FUNCTION void Stage(const Strip& strip, i64 first_k, i64 depth, int thread, Slab& slab) {
  if (strip.tensor.type == kBf16) return StageAs<kBf16>(strip, first_k, depth, thread, slab);
  if (strip.tensor.type == kF16) return StageAs<kF16>(strip, first_k, depth, thread, slab);
#ifndef ELEMENT_TYPE
  if (strip.tensor.type == kF32) return StageAs<kF32>(strip, first_k, depth, thread, slab);
  StageAs<kE4m3>(strip, first_k, depth, thread, slab);
#else
  StageEach(strip, first_k, depth, thread, slab, [&](i64 row, i64 k) {
    const float element = ElementAt(RowOf(strip.tensor, strip.batch, row), k);
    if (!kBlockScales) return element;
    return element * LoadNumber<kScaleType>(RowOf(strip.scales, strip.batch, row / SCALE_ROWS),
                                            k / kScaleGroup);
  });
#endif
}

DEVICE_FUNCTION void StageBoth(const MultiplyParameters& p, const Strip& a, const Strip& b,
                               i64 first_k, int thread, Slab& a_slab, Slab& b_slab) {
  const i64 depth = p.k - first_k;
#if PREPACKED
  const PrepackedMatrix weights{reinterpret_cast<const u8*>(RowOf(b.tensor, b.batch, 0)),
                                p.sections};
  StageEach(a, first_k, depth, thread, a_slab, [&](i64 row, i64 k) {
    return Load(a.tensor.type, RowOf(a.tensor, a.batch, row), weights.TokenColumn(k));
  });
  StageEach(b, first_k, depth, thread, b_slab, [&](i64 row, i64 k) {
    return weights.Element(row, k) * weights.BlockScale(row, k) * weights.RowFactor(row);
  });
#else
  Stage(a, first_k, depth, thread, a_slab);
  Stage(b, first_k, depth, thread, b_slab);
#endif
}

DEVICE_FUNCTION float RowScale(const Strip& strip, i64 row) {
#if defined(SCALE_K) && SCALE_K
  return 1;
#else
  return EntryOr(strip.scales, strip.batch, row, 1);
#endif
}

DEVICE_FUNCTION void MultiplyTile(const MultiplyParameters& p, const Strip& a, const Strip& b,
                                  int thread) {
  BLOCK_SHARED Slab a_slab;
  BLOCK_SHARED Slab b_slab;
  Patch sums[kPatchesPerThread] = {};
  for (i64 k = 0; k < p.k; k += kDepth) {
    StageBoth(p, a, b, k, thread, a_slab, b_slab);
    SyncBlock();
    ForEachPatch(a, b, thread, [&](int own, int row, int col) {
      Accumulate(a_slab, b_slab, row, col, sums[own]);
    });
    SyncBlock();
  }
  ForEachPatch(a, b, thread, [&](int own, int row, int col) {
    const Patch done = sums[own];  // Indexing `sums` at run time would keep it out of registers.
#pragma unroll 1
    for (int r = 0; r < kPatchRows && row + r < a.lines; ++r) {
      const i64 m = a.first + row + r;
#pragma unroll 1
      for (int c = 0; c < kPatchCols && col + c < b.lines; ++c) {
        const i64 n = b.first + col + c;
        const float total = done.at[r][c] * RowScale(a, m) * RowScale(b, n);
        p.want[(a.batch * p.m + m) * p.n + n] =
            total + EntryOr(p.bias, p.bias.batches > 1 ? b.batch : 0, n, 0);
      }
    }
  });
}

DEVICE_FUNCTION void Multiply(const MultiplyParameters& p, Place place) {
  const i64 down = Pieces(p.m, kTile);
  const i64 across = Pieces(p.n, kTile);
  const i64 spans = p.spans == nullptr ? p.b.batches * down : p.span_count;
  for (i64 tile = place.block; tile < spans * across; tile += place.blocks) {
    const i64 index = tile / across;
    const i64 row = index % down * kTile;
    const i64 col = tile % across * kTile;
    const auto [product, first, count] =
        p.spans == nullptr ? RowSpan{index / down, row, p.m - row} : p.spans[index];
    const Strip a{p.a, p.a_scale, p.a_k_major != 0, p.a.batches == 1 ? 0 : product, first, count};
    const Strip b{p.b, p.b_scale, p.b_k_major != 0, product, col, p.n - col};
    MultiplyTile(p, a, b, place.thread);
  }
}

KERNEL(multiply, MultiplyParameters, Multiply, kGpuThreads, 2)

}  // namespace reference
