// A warp's copies of one turn into shared memory, with cp.async.
//
// Issuing instructions sets the pace, so each loader works out a lane's addresses once, and a copy
// only adds its turn to them. The last turn may lack its second step. Its tokens are then zeros,
// and its weights are those of the first step again.
#pragma once

#include "kernels_src/device/mixed_input.cuh"
#include "kernels_src/gemm/mixed/params.cuh"

using namespace gemmtune::mixed;
using gemmtune::GemmPart;

constexpr int kWarpRows = WARP_TILES * kTileRows;
// In a gated GEMM, half of a team's warps have rows of the gate, and the rest the same rows of up.
constexpr int kColumnWarps = GATED ? WARPS_N / 2 : WARPS_N;
constexpr int kColumns = kColumnWarps * kWarpRows;  // A tile has this many of the result.
constexpr int kTurnSteps = kLineBytes / kStepCodeBytes;
constexpr int kTurnTokenBytes = kTurnSteps * kPackingStep * 2;

// The rows of a tile, and the tokens that count.
struct Tile {
  const GemmPart* part;
  u32 m;
  u32 tokens;
  u32 n;
  u32 group;
  u32 split;
};

// Matrix 1 is a gated GEMM's up.
DEVICE_FUNCTION PrepackedMatrix WeightsOf(const Tile& tile, int matrix) {
  return {tile.part[matrix].b.Row(tile.group, 0), tile.part->sections};
}

// The rows of weights that a warp multiplies.
struct WarpRows {
  PrepackedMatrix weights;
  u32 first;
  u32 last;  // It is the matrix's last row, which stands in for those past it.

  DEVICE_FUNCTION WarpRows(const Tile& tile, int member)
      : weights(WeightsOf(tile, GATED ? member / kColumnWarps : 0)),
        first(tile.n + member % kColumnWarps * kWarpRows),
        last(static_cast<u32>(tile.part->n) - 1) {}

  DEVICE_FUNCTION u32 operator[](int index) const { return min(first + index, last); }

  DEVICE_FUNCTION u32 Steps() const {
    return static_cast<u32>(weights.sections.row_bytes) / kStepCodeBytes;
  }
};

DEVICE_FUNCTION const u8* KeptPointer(const u8* pointer) {
  const auto bits = reinterpret_cast<u64>(pointer);
  return reinterpret_cast<const u8*>(u64{Kept(bits >> 32)} << 32 | Kept(bits));
}

class CodeLoader {
 public:
  DEVICE_FUNCTION explicit CodeLoader(const WarpRows& rows)
      : weights_(rows.weights),
        last_(Kept((rows.Steps() - 1) * kStepCodeBytes + Lane() * 16 % kStepCodeBytes)) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) rows_[i] = Kept(rows[i * 4 + Lane() / 8]);
  }

  // The swizzle puts the eight chunks of 16 bytes that are read together in different banks.
  static DEVICE_FUNCTION u32 Offset(u32 row, u32 chunk) {
    return row * kLineBytes + (chunk ^ row % 2 * 4) * 16;
  }

  DEVICE_FUNCTION void Prefetch(u32 turn) const {
#pragma unroll
    for (const u32 row : rows_) PrefetchSector(Source(row, turn));
  }

  // `target` is the place of the lane's first chunk.
  DEVICE_FUNCTION void Copy(u32 target, u32 turn) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i)
      CopyAsyncOnce(target + i * 4 * kLineBytes, Source(rows_[i], turn));
  }

 private:
  static constexpr int kCopies = kWarpRows / 4;  // Each takes a line from four rows.

  DEVICE_FUNCTION const u8* Source(u32 row, u32 turn) const {
    return weights_.data + min(turn * kLineBytes + Lane() % 8 * 16, last_) +
           u64{row} * static_cast<u32>(weights_.sections.row_bytes);
  }

  const PrepackedMatrix& weights_;
  u32 last_;  // The lane's chunk of the last step starts at this byte of a row.
  u32 rows_[kCopies];
};

// A stage has the scales of a step for this many rows, or tiles of rows.
constexpr int kScaleRows = SCALE_ROWS == 1 ? kWarpRows : WARP_TILES;

// Loads the scales or the zero points, of which a row has kBytes in each step.
template <int kBytes>
class ScaleLoader {
 public:
  DEVICE_FUNCTION ScaleLoader(const WarpRows& rows, i64 section)
      : last_step_(rows.Steps() - 1), scale_rows_(rows.weights.sections.scale_rows) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const u32 chunk = i * kWarpThreads + Lane();
      const u32 row = rows[chunk / kTileChunks % WARP_TILES * kTileRows] / kTileRows * kTileRows;
      sources_[i] = KeptPointer(rows.weights.data + section + i64{row / SCALE_ROWS} * kBytes +
                                chunk % kTileChunks * kChunkBytes);
    }
  }

  DEVICE_FUNCTION void Copy(u32 target, u32 turn) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const u32 chunk = i * kWarpThreads + Lane();
      const u32 step = min(turn * kTurnSteps + chunk / kStepChunks, last_step_);
      if (chunk < kTurnSteps * kStepChunks) {
        CopyAsync<kChunkBytes>(target + chunk * kChunkBytes,
                               sources_[i] + u64{step * kBytes} * scale_rows_, kChunkBytes);
      }
    }
  }

 private:
  static constexpr int kChunkBytes = SCALE_ROWS == 1 ? 16 : kBytes;
  static constexpr int kTileChunks = SCALE_ROWS == 1 ? kBytes : 1;
  static constexpr int kStepChunks = WARP_TILES * kTileChunks;
  static constexpr int kCopies = (kTurnSteps * kStepChunks + kWarpThreads - 1) / kWarpThreads;

  const u8* sources_[kCopies];
  u32 last_step_;
  u32 scale_rows_;
};

template <>
class ScaleLoader<0> {
 public:
  DEVICE_FUNCTION ScaleLoader(const WarpRows& /*rows*/, i64 /*section*/) {}
  DEVICE_FUNCTION void Copy(u32 /*target*/, u32 /*turn*/) const {}
};

// The team's warps share out the tokens. Past the end of K they are zeros.
class TokenLoader {
 public:
  static constexpr int kPitch = kTurnTokenBytes + kTokenPadding;

  DEVICE_FUNCTION TokenLoader(const Params& params, const Tile& tile, int member)
      : params_(params),
        tokens_(Kept(tile.tokens)),
        first_((member * kWarpThreads + Lane()) / kChunks),
        row_(KeptPointer(params.a.Row(0, tile.m + first_))) {}

  DEVICE_FUNCTION void Copy(u32 target, u32 turn) const {
    const u32 byte = turn * kTurnTokenBytes + Lane() % kChunks * 16;
    const bool inside = byte < 2 * static_cast<u32>(params_.k);
    const u8* source = row_ + (inside ? byte : 0);
    target += first_ * kPitch + Lane() % kChunks * 16;
#pragma unroll
    for (u32 token = 0; token < BLOCK_M; token += kAtOnce, source += kAtOnce * params_.a.pitch) {
      // One branch spares a single token all the other copies' instructions.
      if (token == kAtOnce && tokens_ <= kAtOnce) break;
      if (first_ + token < tokens_) CopyAsync<16>(target + token * kPitch, source, inside ? 16 : 0);
    }
  }

 private:
  static constexpr int kChunks = kTurnTokenBytes / 16;
  static constexpr int kAtOnce = WARPS_N * kWarpThreads / kChunks;

  const Params& params_;
  u32 tokens_;
  u32 first_;  // The lane copies this token, and every kAtOnce-th after it.
  const u8* row_;
};
