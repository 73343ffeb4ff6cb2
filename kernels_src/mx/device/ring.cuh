// A warp's own ring of stages in shared memory. A stage holds a step, in pieces: first the tokens
// and all the scales, then each tile of weights. As soon as a piece is in registers, its place is
// filled from STAGES steps on, so nearly the whole ring is always in flight and no warp waits for
// another.
#pragma once

#include "kernels_src/mx/device/panels.cuh"

using WeightPanel = ElementPanel<Mx<TYPE>::kBlockBytes, WARP_N, true>;
using TokenPanel = ElementPanel<WEIGHT_ONLY ? 2 * kMxBlock : Mx<TYPE>::kBlockBytes, BLOCK_M>;

// What a lane has of each piece.
struct Head {
  TokenPanel::Block tokens[kTokenStrips];
  u32 token_scales[kTokenStrips];
  u32 weight_scales[kTiles * kTileStrips];
};
struct Tile {
  WeightPanel::Block strips[kTileStrips];
};

class Ring {
  static constexpr int kTokensAt = WeightPanel::kBytes;
  static constexpr int kWeightScalesAt = kTokensAt + TokenPanel::kBytes;
  static constexpr int kTokenScalesAt = kWeightScalesAt + ScalePanel<WARP_N>::kBytes;
  static constexpr int kStageBytes = kTokenScalesAt + ScalePanel<BLOCK_M>::kBytes;

 public:
  static constexpr int kBytes = STAGES * kStageBytes;
#if HINT >= 8
  const void* map_;
  int row_, kb_;
  u32 bars_;
  u32 bar_;
  u32 phase_ = 1;
#endif

  DEVICE_FUNCTION Ring(const Params& params, const Share& share, u32 start)
      : weights_(params.b, share.weights, share),
        tokens_(params.a, share.tokens, share),
        weight_scales_(params.b_scale, share.weights, share),
        token_scales_(params.a_scale, share.tokens, share),
        start_(start),
        stage_(start),
        stride_(share.StrideBlocks()),
        left_to_copy_(static_cast<int>(params.k_blocks) - share.FirstBlock()) {
#if HINT >= 8
    map_ = &params.map;
    row_ = share.weights.first;
    kb_ = params.k_blocks;
    bar_ = bars_ = SharedBase() + params.y + Warp() * 128;
    if (Lane() < STAGES * kTiles)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(bars_ + Lane() * 8) : "memory");
    asm volatile("prefetch.tensormap [%0];" ::"l"(map_) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncwarp();
#endif
  }

  DEVICE_FUNCTION void Fill() {
#pragma unroll
    for (int stage = 0; stage < STAGES; ++stage) {
      CopyHead();
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) CopyTile(tile);
      NextStep();
    }
  }

  // The blocks from the start of this step to the end of a row.
  DEVICE_FUNCTION int Left() const { return left_to_copy_ + STAGES * stride_; }

  // In each step, take the head and then every tile in order.
  DEVICE_FUNCTION Head TakeHead() const {
    AwaitPiece();
    Head head;
    weight_scales_.Read(stage_ + kWeightScalesAt, Left(), head.weight_scales);
    if constexpr (!WEIGHT_ONLY) {
      token_scales_.Read(stage_ + kTokenScalesAt, Left(), head.token_scales);
    }
#pragma unroll
    for (int strip = 0; strip < kTokenStrips; ++strip) {
      TokenPanel::Read(stage_ + kTokensAt, strip, head.tokens[strip]);
    }
    __syncwarp();
    CopyHead();
    return head;
  }

  DEVICE_FUNCTION Tile TakeTile(int index) const {
#if HINT >= 8
    asm volatile(
        "{ .reg .pred over;\nagain: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], "
        "%1;\n@!over bra again; }" ::"r"(bar_ + index * 8),
        "r"(phase_)
        : "memory");
#else
    AwaitPiece();
#endif
    Tile tile;
#pragma unroll
    for (int strip = 0; strip < kTileStrips; ++strip) {
      WeightPanel::Read(stage_, index * kTileStrips + strip, tile.strips[strip]);
    }
    __syncwarp();
    CopyTile(index);
    return tile;
  }

  DEVICE_FUNCTION void NextStep() {
    weights_.Advance(stride_);
    tokens_.Advance(stride_);
    weight_scales_.Advance(stride_);
    token_scales_.Advance(stride_);
    left_to_copy_ -= stride_;
#if HINT >= 8
    bar_ += kTiles * 8;
    if (STAGES == 1 || bar_ == bars_ + STAGES * kTiles * 8) bar_ = bars_, phase_ ^= 1;
#endif
    if constexpr (STAGES > 1) {
      stage_ = stage_ + kStageBytes == start_ + kBytes ? start_ : stage_ + kStageBytes;
    }
  }

 private:
  static DEVICE_FUNCTION void AwaitPiece() {
    AwaitCopyGroups<STAGES*(1 + (HINT >= 8 ? 0 : kTiles)) - 1>();
    __syncwarp();
  }

  DEVICE_FUNCTION void CopyHead() const {
    weight_scales_.Copy(stage_ + kWeightScalesAt, left_to_copy_);
    if constexpr (!WEIGHT_ONLY) token_scales_.Copy(stage_ + kTokenScalesAt, left_to_copy_);
    tokens_.Copy(stage_ + kTokensAt, left_to_copy_);
    CommitCopies();
  }

  DEVICE_FUNCTION void CopyTile(int index) const {
#if HINT >= 8
    asm volatile(
        "{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; setp.gt.and.s32 p, %6, 0, p;\n@p "
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%4], %7;\n"
        "@p "
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_"
        "hint [%0], [%1, {%2, %3}], [%4], %5; }" ::"r"(stage_ +
                                                       index * (WeightPanel::kBytes / kTiles)),
        "l"(map_), "r"((kb_ - left_to_copy_) * Mx<TYPE>::kBlockBytes), "r"(row_ + index * 16),
        "r"(bar_ + index * 8), "l"(HINT == 8 ? 0x1000000000000000ULL : 0x12F0000000000000ULL),
        "r"(left_to_copy_), "n"(WeightPanel::kBytes / kTiles)
        : "memory");
#else
    weights_.Copy(stage_, left_to_copy_, index * kTileRows, kTileRows);
    CommitCopies();
#endif
  }

  WeightPanel weights_;
  TokenPanel tokens_;
  ScalePanel<WARP_N> weight_scales_;
  ScalePanel<BLOCK_M> token_scales_;
  u32 start_;
  u32 stage_;
  int stride_;
  int left_to_copy_;
};
