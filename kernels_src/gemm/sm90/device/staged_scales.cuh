// The block scales that come with a stage: the weights', their zero points, and the tokens'. Each
// is stored step by step, so a tile's share of a step is one run of bytes.
#pragma once

#include "kernels_src/gemm/sm90/device/pipeline.cuh"

#if MIXED_INPUT
constexpr int kStagedScaleRows = SCALE_ROWS;
constexpr int kStagedScaleBytes = kStepScaleBytes;
constexpr int kStagedZeroBytes = kStepZeroBytes;
#else
constexpr int kStagedScaleRows = kScaleBlock;
constexpr int kStagedScaleBytes = BLOCK_SCALED ? sizeof(float) : 0;
constexpr int kStagedZeroBytes = 0;
#endif

// A run starts at a multiple of 16 bytes, and so may start before its tile.
class StagedScales {
 public:
  // What one loader adds to each of a tile's stages. A lone warp takes several cycles for each
  // instruction, so a step has no multiplication and no branch. A tile that lies wholly outside its
  // operands gets their last scales.
  template <bool kWeights>
  class Loader {
   public:
    DEVICE_FUNCTION Loader(const Params& params, const Tile& tile) {
      if constexpr (kWeights && kStagedScaleBytes != 0) {
        const auto& sections = PartOf(params, tile).sections;  // The gate and up have the same.
        entries_of_step_ = sections.scale_rows;
        const u32 first = min(FirstEntry(tile), entries_of_step_ - gemmtune::kScaleRowMultiple);
        count_ = min(entries_of_step_ - first,
                     kStagedScaleRows == 1 ? ResultWidth(params) : kHalfEntries);
        const i64 entry = i64{tile.steps.first} * entries_of_step_ + first;
#pragma unroll
        for (int half = 0; half < kHalves; ++half) {
          const u8* const matrix = PartOf(params, tile, half).b.Row(tile.group, 0);
          scales_[half] = matrix + sections.scales + entry * kStagedScaleBytes;
          zero_points_[half] = matrix + sections.zero_points + entry * kStagedZeroBytes;
        }
      } else if constexpr (!kWeights && BLOCK_SCALED) {
        entries_of_step_ = static_cast<u32>(params.a_scale.pitch) / sizeof(float);
        const u32 first = min(tile.m & -kTokenAlignment, entries_of_step_ - kTokenAlignment);
        count_ = min(entries_of_step_ - first, TileHeight(params) + kTokenAlignment);
        scales_[0] = params.a_scale.Row(0, tile.steps.first) + first * sizeof(float);
      }
    }

    DEVICE_FUNCTION int bytes() const {
      return count_ * (kWeights ? kHalves * (kStagedScaleBytes + kStagedZeroBytes)
                                : static_cast<int>(sizeof(float)));
    }

    // Loads those of the tile's first step, or of the step that it has advanced to.
    DEVICE_FUNCTION void Load(Stage stage) const {
      const auto load = [&](u32 offset, const u8* source, u32 entry_bytes) {
        if (entry_bytes == 0) return;
        LoadBytes(stage.scales() + offset, source, count_ * entry_bytes, stage.full());
      };
      if constexpr (kWeights) {
#pragma unroll
        for (int half = 0; half < kHalves; ++half) {
          const int entry = half * kHalfEntries;
          load(entry * kStagedScaleBytes, scales_[half], kStagedScaleBytes);
          load(kZerosOffset + entry * kStagedZeroBytes, zero_points_[half], kStagedZeroBytes);
        }
      } else if constexpr (BLOCK_SCALED) {
        load(kTokensOffset, scales_[0], sizeof(float));
      }
    }

    DEVICE_FUNCTION void Advance() {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        scales_[half] += u64{entries_of_step_} * (kWeights ? kStagedScaleBytes : sizeof(float));
        zero_points_[half] += u64{entries_of_step_} * kStagedZeroBytes;
      }
    }

   private:
    const u8* scales_[kHalves] = {};
    const u8* zero_points_[kHalves] = {};
    u32 entries_of_step_ = 0;
    u32 count_ = 0;
  };

  // These are offsets from Stage::scales, for a row or a token that counts from the tile's first.
  static DEVICE_FUNCTION u32 OfWeights(const Tile& tile, int row) {
    return Entry(tile, row) * kStagedScaleBytes;
  }
  static DEVICE_FUNCTION u32 OfZeroPoints(const Tile& tile, int row) {
    return kZerosOffset + Entry(tile, row) * kStagedZeroBytes;
  }
  static DEVICE_FUNCTION u32 OfToken(const Tile& tile, int token) {
    return kTokensOffset + (token + (tile.m & (kTokenAlignment - 1))) * sizeof(float);
  }

 private:
  static constexpr int kTokenAlignment =
      4;  // A run of tokens' scales starts at a multiple of this.
  static constexpr int kHalfEntries = kStagedScaleRows == 1 ? kHalfRows : kStagedBlocks;
  static constexpr int kEntries = kHalves * kHalfEntries;
  static constexpr int kZerosOffset = kEntries * kStagedScaleBytes;
  static constexpr int kTokensOffset = kZerosOffset + kEntries * kStagedZeroBytes;
  static_assert(kTokensOffset + (BLOCK_SCALED ? (BLOCK_M + kTokenAlignment) * sizeof(float) : 0) <=
                kStageScaleBytes);

  static DEVICE_FUNCTION int FirstEntry(const Tile& tile) {
    return tile.n / kStagedScaleRows & -gemmtune::kScaleRowMultiple;
  }

  static DEVICE_FUNCTION int Entry(const Tile& tile, int row) {
    if (kStagedScaleRows == 1) return row;
    const int half = GATED && row >= kHalfRows;
    return half * kHalfEntries +
           static_cast<u32>(tile.n + row - half * kHalfRows) / kStagedScaleRows - FirstEntry(tile);
  }
};
