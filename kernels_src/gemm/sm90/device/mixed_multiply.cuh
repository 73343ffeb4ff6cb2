// A consumer's main loop for prepacked weights. It dequantizes them into wgmma's rows a chunk at a
// time, while the tensor cores multiply the chunk before.
#pragma once

#include "kernels_src/gemm/sm90/device/multiply.cuh"
#include "kernels_src/gemm/sm90/device/staged_scales.cuh"

static_assert(kSwapped && kSlabs == 1 && TMA && !kSeveralWidths);

constexpr int kBoxMmas = kStepBytes / kMmaStepBytes;
constexpr int kChunkMmas = kScalesSums && kGroupMmas < kBoxMmas ? kGroupMmas : kBoxMmas;

// Finds a lane's weights in each stage.
class MixedReader {
 public:
  DEVICE_FUNCTION MixedReader(const Params& params, const Tile& tile) {
    const PrepackedMatrix weights{params.b.Row(tile.group, 0), params.sections};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = RowOfWarp(Warp()) + i * 8 + Lane() / 4;
      lane_.rows[i].Start(weights, min(tile.n + row, static_cast<int>(params.n) - 1));
      const u32 offset = row * kWeightStepBytes + Lane() % 4 * 16;
      codes_[i] = kWeightStepBytes == kStepBytes ? Swizzled<kStepBytes>(offset) : offset;
      scales_[i] = StagedScales::OfWeights(tile, row);
      zero_points_[i] = StagedScales::OfZeroPoints(tile, row);
    }
  }

  DEVICE_FUNCTION const LaneTile& Load(Stage stage) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      lane_.rows[i].Load([&](int half) { return stage.weights() + (codes_[i] ^ half * 64); },
                         stage.scales(), scales_[i], zero_points_[i]);
    }
    return lane_;
  }

 private:
  LaneTile lane_;
  u32 codes_[2];
  u32 scales_[2];
  u32 zero_points_[2];
};

// The sums of the group that the tensor cores are at, and its scales.
struct GroupSums {
  Slab partial = {};
  float scales[2] = {};

  // The group's wgmmas have finished.
  DEVICE_FUNCTION void AddTo(Slab& sums) {
    Pin(partial);
#pragma unroll
    for (int i = 0; i < kFragments * 4; ++i)
      sums[i / 4][i % 4] += partial[i / 4][i % 4] * scales[i % 4 / 2];
    Pin(partial);
  }
};

DEVICE_FUNCTION void MultiplyMixed(const Params& params, const Tile& tile, Accumulators& sums,
                                   Pipeline& pipeline) {
  MixedReader reader(params, tile);
  GroupSums group;
  Clear(sums);
  const u64 first_tokens = MatrixAt(pipeline.At(0).tokens());
  Stage previous{};
#pragma unroll 1
  for (int step = 0; step < tile.steps.count; ++step) {
    const Stage stage = pipeline.AwaitFull();
    const LaneTile& lane = reader.Load(stage);
    const u64 tokens = Advanced(first_tokens, stage.bytes, stage.index);
#pragma unroll
    for (int first = 0; first < kStepMmas; first += kChunkMmas) {
      u32 rows[kChunkMmas][4];
#pragma unroll
      for (int i = 0; i < kChunkMmas; ++i) lane.Dequantize(first + i, rows[i]);
#pragma unroll
      for (int i = 0; i < kChunkMmas * 4; ++i) Pin(rows[i / 4][i % 4]);
      AwaitMmas<0>();
      if (first == 0) pipeline.Release(previous, step > 0);
      if (kScalesSums && first % kGroupMmas == 0) {
        group.AddTo(sums[0]);
#pragma unroll
        for (int i = 0; i < 2; ++i) group.scales[i] = lane.rows[i].Scale(first / kGroupMmas);
      }
      BeginMmas();
#pragma unroll
      for (int mma = first; mma < first + kChunkMmas; ++mma) {
        Wgmma<TYPE>(kScalesSums ? group.partial : sums[0], rows[mma - first],
                    Advanced(tokens, mma / kBoxMmas * BLOCK_M * kStepBytes +
                                         mma % kBoxMmas * kMmaStepBytes),
                    !kScalesSums || mma % kGroupMmas != 0);
      }
      CommitMmas();
    }
    previous = stage;
  }
  AwaitMmas<0>();
  pipeline.Release(previous);
  if (kScalesSums) group.AddTo(sums[0]);
  Pin(sums[0]);
}
