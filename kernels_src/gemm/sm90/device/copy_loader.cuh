// Fills stages without the tensor memory accelerator, from operands of any alignment that are
// stored along K. It takes a warpgroup, and moves COPY_BYTES at a time.
#pragma once

#include "kernels_src/gemm/sm90/device/pipeline.cuh"

static_assert(kTokensAlongK && kWeightsAlongK);

class CopyLoader {
 public:
  static constexpr bool kLoadsWeights = true;

  DEVICE_FUNCTION CopyLoader(const Params& params, const ClusterCoord& /*coord*/)
      : params_(params) {}

  DEVICE_FUNCTION ~CopyLoader() { AwaitCopies(); }

  DEVICE_FUNCTION void Load(Pipeline& pipeline, const Tile& tile) const {
    const u8* const tokens = params_.a.Row(tile.batch(), tile.m);
    const GemmPart& part = PartOf(params_, tile);
    const u8* const weights = part.b.Row(tile.group, tile.n);
    const int token_rows = min(tile.m_end - tile.m, BLOCK_M);
    const int weight_rows = min(static_cast<int>(part.n) - tile.n, TileWidth(params_));
    for (int step = tile.steps.first; step < tile.steps.first + tile.steps.count; ++step) {
      const Stage stage = pipeline.AwaitEmpty();
      CopyRows(stage.weights(), weights, part.b.pitch, weight_rows, step);
      CopyRows(stage.tokens(), tokens, params_.a.pitch, token_rows, step);
      if constexpr (kAsync) {
        ArriveAfterCopies(stage.full());
      } else {
        MbarrierArrive(stage.full());
      }
    }
  }

 private:
  static constexpr int kCopyBytes = COPY_BYTES;
  static constexpr bool kAsync = kCopyBytes >= 4;
  static constexpr int kThreadBytes = kAsync ? kCopyBytes : 16;
  static constexpr int kRowThreads = kStepBytes / kThreadBytes;

  // The end of K is filled with zeros. Rows past `rows` keep whatever the stage held, as nothing
  // that is computed from them is stored.
  DEVICE_FUNCTION void CopyRows(u32 target, const u8* first_row, i64 pitch, int rows,
                                int step) const {
    const int thread = threadIdx.x - kConsumerThreads;
    const int byte = thread % kRowThreads * kThreadBytes;
    const i64 column = i64{step} * kStepBytes + byte;
    const int valid = min(max(params_.k_bytes - column, i64{0}), i64{kThreadBytes});
    const u8* const source = first_row + (valid > 0 ? column : 0);
#pragma unroll(kAsync ? 4 : 1)
    for (int row = thread / kRowThreads; row < rows; row += kProducerThreads / kRowThreads) {
      Copy(target + Swizzled<kStepBytes>(row * kStepBytes + byte), source + row * pitch, valid);
    }
  }

  static DEVICE_FUNCTION void Copy(u32 target, const u8* source, int valid) {
    if constexpr (kAsync) {
      CopyAsync<kCopyBytes>(target, source, valid);
    } else {
      u32 words[4] = {};
#pragma unroll
      for (int byte = 0; byte < kThreadBytes; byte += kCopyBytes) {
        if (byte >= valid) continue;
        // A row of FP8 may end in the middle of a pair.
        const bool pair = kCopyBytes == 2 && (!kScaled || byte + 1 < valid);
        const u32 bits = pair ? *reinterpret_cast<const u16*>(source + byte) : source[byte];
        words[byte / 4] |= bits << byte % 4 * 8;
      }
      StoreShared(target, words);
    }
  }

  const Params& params_;
};
