// A consumer's main loop for prepacked weights. It dequantizes them into wgmma's rows a chunk at a
// time, while the tensor cores multiply the chunk before.
#pragma once

#include "kernels_src/gemm/sm90/device/multiply.cuh"
#include "kernels_src/gemm/sm90/device/staged_scales.cuh"

static_assert(kSwapped && TMA && !kSeveralWidths);

constexpr int kBoxMmas = kStepBytes / kMmaStepBytes;
constexpr int kChunkMmas = kScalesSums && kGroupMmas < kBoxMmas ? kGroupMmas : kBoxMmas;

// Finds a lane's weights in each stage.
class MixedReader {
 public:
  DEVICE_FUNCTION MixedReader(const Params& params, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < 2 * kSlabs; ++i) {
      const int index = RowOfWarp(Warp()) + i / 2 * kSlabDistance + i % 2 * 8 + Lane() / 4;
      const auto [part, row] = WeightRow::Of(params, tile, index);
      lanes_[i / 2].rows[i % 2].Start({part.b.Row(tile.group, 0), part.sections}, row);
      const u32 offset = index * kWeightStepBytes + Lane() % 4 * 16;
      if (i < 2) codes_[i] = kWeightStepBytes == kStepBytes ? Swizzled<kStepBytes>(offset) : offset;
      scales_[i] = StagedScales::OfWeights(tile, index);
      zero_points_[i] = StagedScales::OfZeroPoints(tile, index);
    }
  }

  DEVICE_FUNCTION const LaneTile& Load(Stage stage, int slab) {
    const u32 codes = stage.weights() + slab * kSlabDistance * kWeightStepBytes;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      lanes_[slab].rows[i].Load([&](int half) { return codes + (codes_[i] ^ half * 64); },
                                stage.scales() + scales_[2 * slab + i],
                                stage.scales() + zero_points_[2 * slab + i]);
    }
    return lanes_[slab];
  }

 private:
  LaneTile lanes_[kSlabs];
  u32 codes_[2];  // These are the first slab's.
  u32 scales_[2 * kSlabs];
  u32 zero_points_[2 * kSlabs];
};

// The sums of the group that the tensor cores are at, and its scales.
struct GroupSums {
  Slab partial = {};
  float scales[2] = {};

  // The group's wgmmas have finished.
  DEVICE_FUNCTION void AddTo(Slab& sums) {
    FenceOperand(partial);
#pragma unroll
    for (int i = 0; i < kFragments * 4; ++i)
      sums[i / 4][i % 4] += partial[i / 4][i % 4] * scales[i % 4 / 2];
    FenceOperand(partial);
  }
};

DEVICE_FUNCTION void MultiplyMixed(const Params& params, const Tile& tile, Accumulators& sums,
                                   Pipeline& pipeline) {
  MixedReader reader(params, tile);
  GroupSums group;
#pragma unroll
  for (Slab& slab : sums) {
#pragma unroll
    for (int i = 0; i < kFragments * 4; ++i) slab[i / 4][i % 4] = 0;
    FenceOperand(slab);
  }
  const u64 first_tokens = SmemDescriptor(pipeline.At(0).tokens());
  Stage previous{};
#pragma unroll 1
  for (int step = 0; step < tile.steps.count; ++step) {
    const Stage stage = pipeline.AwaitFull();
    const u64 tokens = AdvancedDescriptor(first_tokens, stage.bytes, stage.index);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const LaneTile& lane = reader.Load(stage, slab);
#pragma unroll
      for (int first = 0; first < kStepMmas; first += kChunkMmas) {
        u32 rows[kChunkMmas][4];
#pragma unroll
        for (int i = 0; i < kChunkMmas; ++i) lane.Dequantize(first + i, rows[i]);
#pragma unroll
        for (int i = 0; i < kChunkMmas * 4; ++i) FenceOperand(rows[i / 4][i % 4]);
        AwaitMmas<0>();
        if (slab == 0 && first == 0) pipeline.Release(previous, step > 0);
        if (kScalesSums && first % kGroupMmas == 0) {
          // A slab's first group follows the last of the slab before.
          group.AddTo(sums[first == 0 ? (slab + kSlabs - 1) % kSlabs : slab]);
#pragma unroll
          for (int i = 0; i < 2; ++i) group.scales[i] = lane.rows[i].Scale(first / kGroupMmas);
        }
        BeginMmas();
#pragma unroll
        for (int mma = first; mma < first + kChunkMmas; ++mma) {
          Wgmma<TYPE>(kScalesSums ? group.partial : sums[slab], rows[mma - first],
                      AdvancedDescriptor(tokens, mma / kBoxMmas * BLOCK_M * kStepBytes +
                                                     mma % kBoxMmas * kMmaStepBytes),
                      !kScalesSums || mma % kGroupMmas != 0);
        }
        CommitMmas();
      }
    }
    previous = stage;
  }
  AwaitMmas<0>();
  pipeline.Release(previous);
  if (kScalesSums) group.AddTo(sums[kSlabs - 1]);
#pragma unroll
  for (Slab& slab : sums) FenceOperand(slab);
}
