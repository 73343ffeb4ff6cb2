// A team's ring of stages in shared memory, which its warps fill with cp.async. A stage has one
// turn of the team's tokens, and then of each warp's codes, scales and zero points.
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

class Ring {
 public:
  DEVICE_FUNCTION Ring(const Params& params, const Tile& tile, int team, int member)
      : params_(params),
        tile_(tile),
        weights_(WeightsOf(tile, GATED ? member / kColumnWarps : 0)),
        member_(member),
        first_row_(tile.n + member % kColumnWarps * kWarpRows),
        tokens_(SharedBase() + team * STAGES * kStageBytes),
        codes_(tokens_ + kTokenBytes + member * kWarpBytes) {}

  DEVICE_FUNCTION const PrepackedMatrix& weights() const { return weights_; }

  // The last row stands in for those past it.
  DEVICE_FUNCTION u32 Row(int of_warp) const {
    return min(first_row_ + of_warp, static_cast<u32>(tile_.part->n) - 1);
  }

  DEVICE_FUNCTION u32 Steps() const {
    return static_cast<u32>(weights_.sections.row_bytes) / kStepCodeBytes;
  }

  DEVICE_FUNCTION void Prefetch(u32 turn) const {
    ForEachChunkOfCodes(turn, [](int, const u8* source) { PrefetchSector(source); });
  }

  DEVICE_FUNCTION void Fill(int stage, u32 turn) const {
    const u32 codes = codes_ + stage * kStageBytes;
    ForEachChunkOfCodes(turn, [&](int row, const u8* source) {
      CopyAsync<16>(codes + CodeOffset(row, Lane() % 8), source, 16);
    });
    CopyScales<kStepScaleBytes>(codes + kScalesOffset, weights_.sections.scales, turn);
    CopyScales<kStepZeroBytes>(codes + kZerosOffset, weights_.sections.zero_points, turn);
    CopyTokens(tokens_ + stage * kStageBytes, turn);
  }

  DEVICE_FUNCTION void Load(int stage, int step, int tile, LaneTile& lane) const {
    const u32 codes = codes_ + stage * kStageBytes;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = tile * kTileRows + i * 8 + Lane() / 4;
      const int entry = step * kScaleRows + (SCALE_ROWS == 1 ? row : tile);
      lane.rows[i].Load(
          [&](int half) { return codes + CodeOffset(row, (step + half) * 4 + Lane() % 4); }, codes,
          kScalesOffset + entry * kStepScaleBytes, kZerosOffset + entry * kStepZeroBytes);
    }
  }

  // Loads the columns of two mma.sync, for eight tokens. The last token stands in for those past
  // it.
  DEVICE_FUNCTION void LoadTokens(int stage, int mma, int octet, u32 (&columns)[4]) const {
    const u32 token = min(static_cast<u32>(octet * 8 + Lane() % 8), tile_.tokens - 1);
    LoadMatrices(tokens_ + stage * kStageBytes + TokenOffset(token, mma * 2 + Lane() / 8), columns);
  }

 private:
  static constexpr int kScaleRows = SCALE_ROWS == 1 ? kWarpRows : WARP_TILES;
  static constexpr int kTokenBytes = BLOCK_M * kTurnTokenBytes;
  static constexpr int kScalesOffset = kWarpRows * kLineBytes;
  static constexpr int kZerosOffset = kScalesOffset + kTurnSteps * kScaleRows * kStepScaleBytes;
  static constexpr int kWarpBytes = WARP_STAGE_BYTES;
  static constexpr int kStageBytes = kTokenBytes + WARPS_N * kWarpBytes;
  static_assert(kZerosOffset + kTurnSteps * kScaleRows * kStepZeroBytes <= kWarpBytes);

  // Both swizzles put the eight chunks of 16 bytes that are read together in different banks.
  static DEVICE_FUNCTION u32 CodeOffset(u32 row, u32 chunk) {
    return row * kLineBytes + (chunk ^ row % 2 * 4) * 16;
  }
  static DEVICE_FUNCTION u32 TokenOffset(u32 token, u32 chunk) {
    return token * kTurnTokenBytes + (chunk ^ token % 8) * 16;
  }

  // The last turn may lack its second step. That is never multiplied, and the first stands in for
  // it.
  template <typename Visit>
  DEVICE_FUNCTION void ForEachChunkOfCodes(u32 turn, Visit visit) const {
    const u32 step = min(turn * kTurnSteps + Lane() % 8 * 16 / kStepCodeBytes, Steps() - 1);
    const u32 offset = step * kStepCodeBytes + Lane() * 16 % kStepCodeBytes;
#pragma unroll
    for (int first = 0; first < kWarpRows; first += 4) {
      visit(first + Lane() / 8, weights_.Codes(Row(first + Lane() / 8)) + offset);
    }
  }

  // A row has kBytes of the section in each step.
  template <int kBytes>
  DEVICE_FUNCTION void CopyScales(u32 target, i64 section, u32 turn) const {
    if constexpr (kBytes != 0) {
      constexpr int kChunkBytes = SCALE_ROWS == 1 ? 16 : kBytes;
      constexpr int kTileChunks = SCALE_ROWS == 1 ? kBytes : 1;
      constexpr int kChunks = kTurnSteps * WARP_TILES * kTileChunks;
#pragma unroll
      for (int first = 0; first < kChunks; first += kWarpThreads) {
        const u32 chunk = first + Lane();
        if (chunk >= kChunks) break;
        const u32 step = min(turn * kTurnSteps + chunk / (WARP_TILES * kTileChunks), Steps() - 1);
        const u32 row = Row(chunk / kTileChunks % WARP_TILES * kTileRows) / kTileRows * kTileRows;
        const u8* const source = weights_.data + section +
                                 (step * weights_.sections.scale_rows + row / SCALE_ROWS) * kBytes;
        CopyAsync<kChunkBytes>(target + chunk * kChunkBytes, source + chunk % kTileChunks * 16,
                               kChunkBytes);
      }
    }
  }

  // The team's warps share out the tokens. Past the end of K they are zeros.
  DEVICE_FUNCTION void CopyTokens(u32 target, u32 turn) const {
    constexpr int kChunks = kTurnTokenBytes / 16;
    constexpr int kAtOnce = WARPS_N * kWarpThreads / kChunks;
    const u32 chunk = Lane() % kChunks;
    const u32 k = (turn * kChunks + chunk) * 8;
    const bool inside = k < static_cast<u32>(params_.k);
    u32 token = (member_ * kWarpThreads + Lane()) / kChunks;
    const u8* source = params_.a.Row(0, tile_.m + token) + (inside ? 2 * k : 0);
#pragma unroll
    for (int first = 0; first < BLOCK_M;
         first += kAtOnce, token += kAtOnce, source += kAtOnce * params_.a.pitch) {
      if (token < tile_.tokens)
        CopyAsync<16>(target + TokenOffset(token, chunk), source, inside ? 16 : 0);
    }
  }

  const Params& params_;
  const Tile& tile_;
  PrepackedMatrix weights_;
  int member_;
  u32 first_row_;
  u32 tokens_;
  u32 codes_;
};
