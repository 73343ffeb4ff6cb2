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
  // What one loader adds to each of a tile's stages.
  template <bool kWeights>
  class Loader {
   public:
    DEVICE_FUNCTION Loader(const Params& params, const Tile& tile) : params_(params) {
      if constexpr (kWeights && kStagedScaleBytes != 0) {
        first_ = FirstEntry(tile);
        const int wanted = kStagedScaleRows == 1 ? TileWidth(params) : kEntries;
        count_ = min(static_cast<int>(params.sections.scale_rows) - first_, wanted);
        matrix_ = params.b.Row(tile.group, 0);
      } else if constexpr (!kWeights && BLOCK_SCALED) {
        first_ = tile.m & -kTokenAlignment;
        count_ = min(static_cast<int>(params.a_scale.pitch / sizeof(float)) - first_,
                     TileHeight(params) + kTokenAlignment);
      }
      count_ = max(count_, 0);  // A tile may lie wholly outside its operands.
    }

    DEVICE_FUNCTION int bytes() const {
      return count_ *
             (kWeights ? kStagedScaleBytes + kStagedZeroBytes : static_cast<int>(sizeof(float)));
    }

    DEVICE_FUNCTION void Load(Stage stage, int step) const {
      if (count_ == 0) return;
      if constexpr (kWeights) {
        const i64 entry = step * params_.sections.scale_rows + first_;
        LoadBytes(stage.scales(), matrix_ + params_.sections.scales + entry * kStagedScaleBytes,
                  count_ * kStagedScaleBytes, stage.full());
        if (kStagedZeroBytes == 0) return;
        LoadBytes(stage.scales() + kZerosOffset,
                  matrix_ + params_.sections.zero_points + entry * kStagedZeroBytes,
                  count_ * kStagedZeroBytes, stage.full());
      } else {
        LoadBytes(stage.scales() + kTokensOffset,
                  params_.a_scale.Row(0, step) + first_ * sizeof(float), bytes(), stage.full());
      }
    }

   private:
    const Params& params_;
    const u8* matrix_ = nullptr;
    int first_ = 0;
    int count_ = 0;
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
  static constexpr int kTokenAlignment = 4;
  static constexpr int kEntries = kStagedScaleRows == 1 ? BLOCK_N : kStagedBlocks;
  static constexpr int kZerosOffset = kEntries * kStagedScaleBytes;
  static constexpr int kTokensOffset = kZerosOffset + kEntries * kStagedZeroBytes;
  static_assert(kTokensOffset + (BLOCK_SCALED ? (BLOCK_M + kTokenAlignment) * sizeof(float) : 0) <=
                kStageScaleBytes);

  static DEVICE_FUNCTION int FirstEntry(const Tile& tile) {
    return tile.n / kStagedScaleRows & -16;
  }

  static DEVICE_FUNCTION int Entry(const Tile& tile, int row) {
    return kStagedScaleRows == 1
               ? row
               : static_cast<u32>(tile.n + row) / kStagedScaleRows - FirstEntry(tile);
  }
};
