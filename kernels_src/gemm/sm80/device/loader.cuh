// Copies from global memory into the stages. Whatever lies past an edge becomes zero, and is not
// read.
#pragma once

#include "kernels_src/gemm/sm80/device/panel.cuh"
#include "kernels_src/gemm/sm80/device/schedule.cuh"

// The first `valid` bytes at `source`, which is aligned only to its elements, and then zeros.
DEVICE_FUNCTION void GatherChunk(u32 (&words)[4], const u8* source, int valid) {
  constexpr int kInWord = 4 / kElementBytes;
  const auto* const elements = reinterpret_cast<const Storage<kType>*>(source);
#pragma unroll
  for (int i = 0; i < kChunkElements; ++i) {
    const u32 element = i * kElementBytes < valid ? elements[i] : 0;
    const u32 earlier = i % kInWord == 0 ? 0 : words[i / kInWord];
    words[i / kInWord] = earlier | element << i % kInWord * kElementBytes * 8;
  }
}

// Walks one operand of a tile along K. A thread copies the same chunk of each of its rows.
template <typename Panel, Loads kLoads>
class PanelLoader {
 public:
  DEVICE_FUNCTION PanelLoader(const Operand& operand, int batch, int line, int line_end,
                              const Tile& tile)
      : pitch_(operand.pitch) {
    const int row = threadIdx.x / kChunksOfRow;
    const int column = threadIdx.x % kChunksOfRow * kChunkElements;
    const i64 top = Panel::kKMajor ? line : tile.k;
    const i64 left = Panel::kKMajor ? tile.k : line;
    source_ = operand.Row(batch, top + row) + (left + column) * kElementBytes;
    rows_left_ = (Panel::kKMajor ? line_end - line : tile.k_end - tile.k) - row;
    columns_left_ = (Panel::kKMajor ? tile.k_end - tile.k : line_end - line) - column;
    target_ = Panel::Offset(row, column);
  }

  // Share `share` of this step's copies, which are dealt into kShares.
  template <int kShares>
  DEVICE_FUNCTION void Copy(u32 stage, int share) const {
    constexpr int kEach = (kCopies + kShares - 1) / kShares;
    const int first = share * kEach;
    if (kRowsAtOnce > Panel::kRows && threadIdx.x >= Panel::kRows * kChunksOfRow) return;
    if constexpr (kLoads != Loads::kElements) {
#pragma unroll
      for (int i = first; i < first + kEach; ++i) {
        if (i < kCopies) CopyChunk(Target(stage, i), Source(i), ValidBytes(i));
      }
    } else {
      u32 chunks[kEach][4];  // They are all asked for before the first is awaited.
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (first + i < kCopies) GatherChunk(chunks[i], Source(first + i), ValidBytes(first + i));
      }
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (first + i < kCopies) StoreShared(Target(stage, first + i), chunks[i]);
      }
    }
  }

  // Brings this step into L2.
  DEVICE_FUNCTION void Prefetch() const {
    if (threadIdx.x % 2 != 0 && kChunksOfRow > 1) return;  // Two chunks are one sector.
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      if (ValidBytes(i) > 0) PrefetchSector(Source(i));
    }
  }

  DEVICE_FUNCTION void Advance() {
    source_ += Panel::kKMajor ? kBlockK * kElementBytes : kBlockK * pitch_;
    (Panel::kKMajor ? columns_left_ : rows_left_) -= kBlockK;
  }

 private:
  static constexpr int kChunksOfRow = Panel::kRowBytes / kChunkBytes;
  static constexpr int kRowsAtOnce = kThreads / kChunksOfRow;
  static constexpr int kCopies = (Panel::kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  static_assert(kRowsAtOnce * kChunksOfRow == kThreads);

  static DEVICE_FUNCTION void CopyChunk(u32 target, const u8* source, int valid) {
    if constexpr (kLoads != Loads::kWords) {
      CopyAsync<kChunkBytes>(target, source, valid);
    } else {
#pragma unroll
      for (int byte = 0; byte < kChunkBytes; byte += 4) {
        CopyAsync<4>(target + byte, source + byte, min(max(valid - byte, 0), 4));
      }
    }
  }

  DEVICE_FUNCTION const u8* Source(int copy) const { return source_ + copy * kRowsAtOnce * pitch_; }

  DEVICE_FUNCTION u32 Target(u32 stage, int copy) const {
    return Panel::Address(stage, target_, Panel::Offset(copy * kRowsAtOnce, 0));
  }

  DEVICE_FUNCTION int ValidBytes(int copy) const {
    const bool has_row = copy * kRowsAtOnce < rows_left_;
    if (kLoads == Loads::kWholeChunks) return has_row && columns_left_ > 0 ? kChunkBytes : 0;
    const int bytes = min(max(columns_left_, 0), kChunkElements) * kElementBytes;
    return has_row ? bytes : 0;
  }

  i64 pitch_;
  const u8* source_;
  // These count from the thread's first chunk to the edges.
  int rows_left_;
  int columns_left_;
  u32 target_;
};

// Both operands of a tile.
class Loader {
 public:
  DEVICE_FUNCTION Loader(const Params& params, const Tile& tile)
      : weights_(params.b, tile.group, tile.n, params.n, tile),
        tokens_(params.a, tile.batch(), tile.m, tile.m_end, tile) {}

  template <int kShares = 1>
  DEVICE_FUNCTION void Copy(u32 stage, int share = 0) const {
    weights_.Copy<kShares>(stage, share);
    tokens_.Copy<kShares>(stage, share);
  }

  // Makes a group of the step's copies, and moves on to the next.
  DEVICE_FUNCTION void EndStep() {
    CommitCopies();
    weights_.Advance();
    tokens_.Advance();
  }

  // This is right even while the weights are being written, as L2 is coherent.
  DEVICE_FUNCTION void PrefetchWeights(int steps) const {
    auto ahead = weights_;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ahead.Advance()) ahead.Prefetch();
  }

 private:
  PanelLoader<WeightPanel, static_cast<Loads>(B_LOADS)> weights_;
  PanelLoader<TokenPanel, static_cast<Loads>(A_LOADS)> tokens_;
};
