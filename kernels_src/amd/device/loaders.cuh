// Moves a slice of one operand from memory to registers (Fetch), and later on to LDS (Stash).
//
// Fetch has no branch and no mask, so the compiler can count the loads in flight. It serves slices
// that lie inside K, of a tile that IsRegular. A row past the operand's end repeats an earlier one,
// as its sums are never stored. CopyEdge takes any slice straight to LDS, with zeros past K.
#pragma once

#include "kernels_src/amd/device/expand.cuh"

// The rows of one operand that a tile covers.
struct Window {
  const Operand& matrix;
  const Operand& scales;
  int batch;
  int first;
  int end;  // Of the rows that may be read.

  DEVICE_FUNCTION int Clamped(u32 row) const { return Min<int>(first + row, end - 1); }
};

// How the threads share the pieces of a slice. Threads that are left over fetch what others do.
template <int kPieces>
struct Shares {
  static constexpr int kEach = (kPieces + kThreads - 1) / kThreads;

  static DEVICE_FUNCTION u32 Piece(int index) {
    const u32 piece = index * kThreads + Thread();
    return (index + 1) * kThreads <= kPieces ? piece : piece % kPieces;
  }

  static DEVICE_FUNCTION bool Owns(int index) {
    return (index + 1) * kThreads <= kPieces || index * kThreads + Thread() < kPieces;
  }
};

// For an operand that is contiguous along K. A piece is a chunk.
template <int kType, int kRows, typename Tile>
class RowLoader {
  using Element = Storage<kType>;
  using Share = Shares<kRows * Tile::kChunks>;
  static constexpr int kChunkElements = kChunkBytes / sizeof(Element);
  static_assert(kThreads % Tile::kChunks == 0, "a thread's pieces are in one column");

 public:
  struct Held {
    Chunk pieces[Share::kEach];
  };

  DEVICE_FUNCTION explicit RowLoader(const Window& window) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      const Place place = PlaceOf(i);
      sources_[i] =
          window.matrix.Row(window.batch, window.Clamped(place.row)) + place.column * kChunkBytes;
    }
  }

  DEVICE_FUNCTION bool IsRegular() const { return true; }

  DEVICE_FUNCTION Held Fetch(u32 k) const {
    Held held;
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      held.pieces[i] = LoadGlobal<Chunk>(sources_[i] + k * sizeof(Element));
    }
    return held;
  }

  static DEVICE_FUNCTION void Stash(const Held& held, u8* lds) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      const Place place = PlaceOf(0);
      const u32 offset = Tile::Offset(place.row, i * (kThreads / Tile::kChunks), place.column);
      if (Share::Owns(i)) InLds<Chunk>(lds, offset) = held.pieces[i];
    }
  }

  DEVICE_FUNCTION void CopyEdge(u32 k, u32 k_end, u8* lds) const {
    const int inside = k_end - k - PlaceOf(0).column * kChunkElements;
    Stash(inside >= kChunkElements ? Fetch(k) : FetchBytes(k, inside * int{sizeof(Element)}), lds);
  }

 private:
  static DEVICE_FUNCTION Place PlaceOf(int index) {
    return PlaceAlongRows(Share::Piece(index), Tile::kChunks);
  }

  // The first `count` bytes of each piece, and then zeros.
  DEVICE_FUNCTION Held FetchBytes(u32 k, int count) const {
    Held held = {};
#pragma unroll 1
    for (int byte = count - 1; byte >= 0; --byte) {
#pragma unroll
      for (int i = 0; i < Share::kEach; ++i) {
        held.pieces[i] = As<Chunk>(As<unsigned __int128>(held.pieces[i]) << 8 |
                                   LoadGlobal<u8>(sources_[i] + k * sizeof(Element) + byte));
      }
    }
    return held;
  }

  const u8* sources_[Share::kEach];
};

// For an operand that is contiguous along the tile's rows. A piece is a chunk at each of four
// values of K, and is transposed in registers.
template <int kType, int kRows, typename Tile>
class ColumnLoader {
  using Element = Storage<kType>;
  static constexpr int kDepth = 4;
  static constexpr int kHeight = kChunkBytes / sizeof(Element);
  using Column = Vector<Element, kHeight>;
  using Run = Vector<Element, kDepth>;
  using Share = Shares<(kRows / kHeight) * (kSliceK / kDepth)>;
  static_assert(kRows % (4 * kHeight) == 0);

 public:
  struct Held {
    Chunk pieces[Share::kEach][kDepth];
  };

  DEVICE_FUNCTION explicit ColumnLoader(const Window& window) : window_(window) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      const Place place = PlaceOf(i);
      const u32 row = window.Clamped(place.row) / kHeight * kHeight;
      sources_[i] = window.matrix.Row(window.batch, place.column) + row * sizeof(Element);
    }
  }

  // No piece straddles the operand's end.
  DEVICE_FUNCTION bool IsRegular() const {
    return window_.first + kRows <= window_.end || window_.end % kHeight == 0;
  }

  DEVICE_FUNCTION Held Fetch(u32 k) const {
    Held held;
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        held.pieces[i][j] = LoadGlobal<Chunk>(sources_[i] + (k + j) * window_.matrix.pitch);
      }
    }
    return held;
  }

  static DEVICE_FUNCTION void Stash(const Held& held, u8* lds) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      if (Share::Owns(i)) StashPiece(held.pieces[i], PlaceOf(i), lds);
    }
  }

  DEVICE_FUNCTION void CopyEdge(u32 k, u32 k_end, u8* lds) const {
#pragma unroll 1
    for (int i = 0; i < Share::kEach && Share::Owns(i); ++i) {
      const Place place = PlaceOf(i);
      Chunk piece[kDepth];
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        const u32 depth = k + place.column + j;
        const Chunk chunk = FetchElements(Min(depth, k_end - 1), place.row);
        piece[j] = depth < k_end ? chunk : Chunk{};
      }
      StashPiece(piece, place, lds);
    }
  }

 private:
  // In elements.
  static DEVICE_FUNCTION Place PlaceOf(int index) {
    const Place place = PlaceAcrossRows(Share::Piece(index), kSliceK / kDepth);
    return {place.row * kHeight, place.column * kDepth};
  }

  DEVICE_FUNCTION Chunk FetchElements(u32 k, u32 first_row) const {
    const u8* const source = window_.matrix.Row(window_.batch, k);
    Column column;
#pragma unroll
    for (int row = 0; row < kHeight; ++row) {
      column[row] =
          LoadGlobal<Element>(source + window_.Clamped(first_row + row) * sizeof(Element));
    }
    return As<Chunk>(column);
  }

  static DEVICE_FUNCTION void StashPiece(const Chunk (&piece)[kDepth], Place place, u8* lds) {
    const u32 byte = place.column * sizeof(Element);
#pragma unroll
    for (int row = 0; row < kHeight; ++row) {
      Run run;
#pragma unroll
      for (int j = 0; j < kDepth; ++j) run[j] = As<Column>(piece[j])[row];
      InLds<Run>(lds, Tile::Offset(place.row, row, byte / kChunkBytes) + byte % kChunkBytes) = run;
    }
  }

  const Window window_;
  const u8* sources_[Share::kEach];
};

// For an MX operand. A piece is a block, which stays packed until it is stashed, and after that too
// if the matrix unit reads its type.
template <int kType, int kRows, typename Tile>
class BlockLoader {
  static constexpr int kBlocks = kSliceK / kMxBlock;
  static constexpr int kBlockBytes = Mx<kType>::kBlockBytes;
  using Share = Shares<kRows * kBlocks>;
  static_assert(kThreads % kBlocks == 0, "a thread's pieces are in one column");

 public:
  struct Held {
    MxBlock pieces[Share::kEach];
  };

  DEVICE_FUNCTION explicit BlockLoader(const Window& window) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      const Place place = PlaceOf(i);
      const int row = window.Clamped(place.row);
      sources_[i] = window.matrix.Row(0, row) + place.column * kBlockBytes;
      scales_[i] = window.scales.Row(0, row) + place.column;
    }
  }

  DEVICE_FUNCTION bool IsRegular() const { return true; }

  DEVICE_FUNCTION Held Fetch(u32 k) const {
    const u32 block = k / kMxBlock;
    Held held = {};
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      const u8* const source = sources_[i] + block * kBlockBytes;
      MxBlock& piece = held.pieces[i];
      piece.head = LoadGlobal<Chunk>(source);
      if (kBlockBytes > kChunkBytes) piece.remainder = LoadGlobal<HalfChunk>(source + kChunkBytes);
      piece.scale = LoadGlobal<u8>(scales_[i] + block);
    }
    return held;
  }

  static DEVICE_FUNCTION void Stash(const Held& held, u8* lds) {
#pragma unroll
    for (int i = 0; i < Share::kEach; ++i) {
      if (Share::Owns(i)) StashPiece(held.pieces[i], i * (kThreads / kBlocks), lds);
    }
  }

  DEVICE_FUNCTION void CopyEdge(u32 k, u32 k_end, u8* lds) const {
    Stash(k + PlaceOf(0).column * kMxBlock < k_end ? Fetch(k) : Held{}, lds);
  }

 private:
  static DEVICE_FUNCTION Place PlaceOf(int index) {
    return PlaceAlongRows(Share::Piece(index), kBlocks);
  }

  static DEVICE_FUNCTION void StashPiece(const MxBlock& piece, u32 down, u8* lds) {
    const Place place = PlaceOf(0);
    if constexpr (kMmaType == kType) {
      Tile::Write(lds, place, down, piece);
    } else {
      const Expander<kType> expanded(piece);
#pragma unroll
      for (int j = 0; j < kExpandedChunks; ++j) {
        const u32 chunk = place.column * kExpandedChunks + j;
        InLds<Chunk>(lds, Tile::Offset(place.row, down, chunk)) = expanded[j];
      }
    }
  }

  const u8* sources_[Share::kEach];
  const u8* scales_[Share::kEach];
};

template <int kType, int kRows, bool kKMajor, typename Tile>
DEVICE_FUNCTION auto MakeLoader(const Window& window) {
  if constexpr (IsMx(kType)) {
    return BlockLoader<kType, kRows, Tile>(window);
  } else if constexpr (kKMajor) {
    return RowLoader<kType, kRows, Tile>(window);
  } else {
    return ColumnLoader<kType, kRows, Tile>(window);
  }
}
