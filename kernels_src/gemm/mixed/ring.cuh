// A team's ring of stages in shared memory, which its warps fill with cp.async. A stage has one
// turn of the team's tokens, and then of each warp's codes, scales and zero points.
#pragma once

#include "kernels_src/gemm/mixed/loaders.cuh"

// A lane names a stage by the place of its own first chunk of codes there, for CopyAsyncOnce.
class Ring {
 public:
  DEVICE_FUNCTION Ring(const Params& params, const Tile& tile, const WarpRows& rows, int team,
                       int member)
      : codes_(rows),
        scales_(rows, rows.weights.sections.scales),
        zero_points_(rows, rows.weights.sections.zero_points),
        tokens_(params, tile, member) {
    const u32 of_team = SharedBase() + team * STAGES * kStageBytes;
    const u32 of_warp = of_team + kTokenBytes + member * kWarpBytes;
    first_ = Kept(of_warp + CodeLoader::Offset(Lane() / 8, Lane() % 8));
    to_team_ = Kept(of_team - first_);
    to_warp_ = Kept(of_warp - first_);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      to_codes_[half] = Kept(to_warp_ + CodeLoader::Offset(Lane() / 4, half * 4 + Lane() % 4));
#pragma unroll
    for (u32 octet = 0; octet < BLOCK_M / 8; ++octet) {
      // The last token stands in for those past it.
      const u32 token = min(octet * 8 + Lane() % 8, tile.tokens - 1);
      to_tokens_[octet] = Kept(to_team_ + token * TokenLoader::kPitch + Lane() / 8 * 16);
    }
  }

  DEVICE_FUNCTION u32 first() const { return first_; }

  DEVICE_FUNCTION u32 After(u32 stage) const {
    return stage == first_ + (STAGES - 1) * kStageBytes ? first_ : stage + kStageBytes;
  }

  DEVICE_FUNCTION void Prefetch(u32 turn) const { codes_.Prefetch(turn); }

  DEVICE_FUNCTION void Fill(u32 stage, u32 turn) const {
    codes_.Copy(stage, turn);
    scales_.Copy(stage + to_warp_ + kScalesOffset, turn);
    zero_points_.Copy(stage + to_warp_ + kZerosOffset, turn);
    tokens_.Copy(stage + to_team_, turn);
  }

  DEVICE_FUNCTION void Load(u32 stage, int step, int tile, LaneTile& lane) const {
    const u32 base = stage + to_warp_;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int first = tile * kTileRows + i * 8;
      const int entry = step * kScaleRows + (SCALE_ROWS == 1 ? first + Lane() / 4 : tile);
      const auto codes = [&](int half) {
        return stage + to_codes_[step + half] + first * kLineBytes;
      };
      lane.rows[i].Load(codes, base + kScalesOffset + entry * kStepScaleBytes,
                        base + kZerosOffset + entry * kStepZeroBytes);
    }
  }

  // Loads the columns of two mma.sync, for eight tokens.
  DEVICE_FUNCTION void LoadTokens(u32 stage, int mma, int octet, u32 (&columns)[4]) const {
    LoadMatrices(stage + to_tokens_[octet] + mma * 32, columns);
  }

 private:
  static constexpr int kTokenBytes = BLOCK_M * TokenLoader::kPitch;
  static constexpr int kScalesOffset = kWarpRows * kLineBytes;
  static constexpr int kZerosOffset = kScalesOffset + kTurnSteps * kScaleRows * kStepScaleBytes;
  static constexpr int kWarpBytes = WARP_STAGE_BYTES;
  static constexpr int kStageBytes = kTokenBytes + WARPS_N * kWarpBytes;
  static_assert(kZerosOffset + kTurnSteps * kScaleRows * kStepZeroBytes <= kWarpBytes);

  CodeLoader codes_;
  ScaleLoader<kStepScaleBytes> scales_;
  ScaleLoader<kStepZeroBytes> zero_points_;
  TokenLoader tokens_;
  u32 first_;
  // These are distances from a stage's name: to the team's tokens, to the warp's codes, and to what
  // the lane reads of each half of a line and of each eight tokens.
  u32 to_team_;
  u32 to_warp_;
  u32 to_codes_[2];
  u32 to_tokens_[BLOCK_M / 8];
};
