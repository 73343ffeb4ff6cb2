// A consumer's main loop: it multiplies its rows of a tile, stage by stage.
#pragma once

#include "kernels_src/gemm/sm90/device/layout.cuh"
#include "kernels_src/gemm/sm90/device/staged_scales.cuh"
// The settings that come with those define MMA_COLUMNS.
#include "kernels_src/device/wgmma.cuh"

using Accumulators = Slab[kSlabs];

// The first of the tile's rows that a warp has the accumulators of, in its first slab.
DEVICE_FUNCTION int RowOfWarp(u32 warp) {
  return warp / 4 % kConsumersOfTile * kResultSlabs * kMmaRows + warp % 4 * 16;
}

// The first of the tile's rows that this thread's warpgroup multiplies.
DEVICE_FUNCTION int WarpgroupRow() { return RowOfWarp(Warp() & ~3); }

// The descriptors of a warpgroup's operands in one stage.
class StageReader {
 public:
  DEVICE_FUNCTION explicit StageReader(Stage stage)
      : tokens_(TokenPanels::Matrix(stage.tokens() + (kSwapped ? 0 : WarpgroupRow() * kStepBytes))),
        weights_(
            WeightPanels::Matrix(stage.weights() + (kSwapped ? WarpgroupRow() * kStepBytes : 0))) {}

  // The first stage's reader gives another's by one instruction for each operand.
  DEVICE_FUNCTION StageReader At(Stage stage) const {
    StageReader reader = *this;
    reader.tokens_ = AdvancedDescriptor(tokens_, stage.bytes, stage.index);
    reader.weights_ = AdvancedDescriptor(weights_, stage.bytes, stage.index);
    return reader;
  }

  // The compiler would otherwise work the descriptors out where they are used.
  DEVICE_FUNCTION void FenceDescriptors() {
    FenceLowWord(tokens_);
    FenceLowWord(weights_);
  }

  // Starts the stage's wgmmas for one slab.
  template <int kColumns>
  DEVICE_FUNCTION void Start(Fragment* sums, int slab, bool add) const {
    const u32 offset = slab * kSlabDistance * kStepBytes;
#pragma unroll
    for (int mma = 0; mma < kStepBytes / kMmaStepBytes; ++mma) {
      const u64 tokens =
          AdvancedDescriptor(tokens_, (kSwapped ? 0 : offset) + mma * TokenPanels::kMmaBytes);
      const u64 weights =
          AdvancedDescriptor(weights_, (kSwapped ? offset : 0) + mma * WeightPanels::kMmaBytes);
      if constexpr (kSwapped) {
        Wgmma<kColumns, TYPE, !kWeightsAlongK, !kTokensAlongK>(sums, weights, tokens,
                                                               add || mma > 0);
      } else {
        Wgmma<kColumns, TYPE, !kTokensAlongK, !kWeightsAlongK>(sums, tokens, weights,
                                                               add || mma > 0);
      }
    }
  }

 private:
  static DEVICE_FUNCTION void FenceLowWord(u64& matrix) {
    u32 low = matrix;
    FenceOperand(low);
    matrix = matrix >> 32 << 32 | low;
  }

  u64 tokens_;
  u64 weights_;
};

DEVICE_FUNCTION void Clear(Accumulators& sums) {
#pragma unroll
  for (Slab& slab : sums) {
#pragma unroll
    for (int i = 0; i < kFragments * 4; ++i) slab[i / 4][i % 4] = 0;
    FenceOperand(slab);
  }
}

// The tensor cores keep the accumulators. A stage is held until the next one's wgmmas have been
// started, so that they never idle. `on_started` is called once the last wgmma is under way.
template <int kColumns, typename Callback>
DEVICE_FUNCTION void MultiplyFast(Accumulators& sums, const StageReader& reader, Pipeline& pipeline,
                                  int steps, Callback on_started) {
  Stage previous{};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const Stage stage = pipeline.AwaitFull();
    BeginMmas();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      reader.At(stage).Start<kColumns>(sums[slab], slab, step > 0);
    CommitMmas();
    AwaitMmas<1>();
    pipeline.Release(previous, step > 0);
    previous = stage;
  }
  on_started();
  AwaitMmas<0>();
  pipeline.Release(previous);
}

// Without block scales, a stage's sums are added as they are.
struct PlainPromotion {
  DEVICE_FUNCTION explicit PlainPromotion(const Tile& /*tile*/) {}

  DEVICE_FUNCTION void Load(u32 /*scales*/, int /*slab*/) {}

  template <int kCount>
  DEVICE_FUNCTION void Add(Slab& sums, const Fragment (&part)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount * 4; ++i) sums[i / 4][i % 4] += part[i / 4][i % 4];
  }
};

// Multiplies a stage's sums by the scales of their token and of their block of weights. A wait for
// shared memory between a slab's wgmmas would let the other consumer's interleave with them. Both
// would then promote at once, while the tensor cores idle. So the few scales of a tile without
// swap-AB are loaded before its first wgmma.
template <int kColumns>
class ScaledPromotion {
 public:
  DEVICE_FUNCTION explicit ScaledPromotion(const Tile& tile)
      : boundary_((kScaleBlock - static_cast<u32>(tile.n) % kScaleBlock) / 8) {
    const int row = RowOfWarp(Warp());
    token_ = StagedScales::OfToken(tile, kSwapped ? Lane() % 4 * 2 : row + Lane() / 4);
    FenceOperand(token_);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      weights_[slab] = StagedScales::OfWeights(tile, kSwapped ? row + slab * kSlabDistance : 0);
  }

  DEVICE_FUNCTION void Load(u32 scales, int slab) {
    const auto load = [&](u32 offset, int index) {
      return FloatOfBits(LoadShared(scales + offset + index * sizeof(float)));
    };
    if constexpr (kSwapped) {
      const float weights = load(weights_[slab], 0);
#pragma unroll
      for (int i = 0; i < kFactors; ++i) factors_[i] = weights * load(token_, i / 2 * 8 + i % 2);
    } else {
      const float tokens[2] = {load(token_, slab * kMmaRows), load(token_, slab * kMmaRows + 8)};
#pragma unroll
      for (int block = 0; block < kHalves * kBlocks; ++block) {
        const float weights =
            load(weights_[slab], block / kBlocks * kStagedBlocks + block % kBlocks);
#pragma unroll
        for (int row = 0; row < 2; ++row) factors_[2 * block + row] = weights * tokens[row];
      }
    }
  }

  DEVICE_FUNCTION void Add(Slab& sums, const Fragment (&part)[kColumns / 8]) const {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i)
      sums[i / 4][i % 4] += part[i / 4][i % 4] * FactorOf(i / 4, i % 4);
  }

 private:
  DEVICE_FUNCTION float FactorOf(int fragment, int element) const {
    if constexpr (kSwapped) {
      return factors_[fragment * 2 + element % 2];
    } else {
      constexpr int kHalf = kColumns / 8 / kHalves;
      // Tiles start at multiples of their width, so a block starts at a multiple of this many
      // fragments.
      constexpr int kRun = kHalf & -kHalf;
      const int run = fragment % kHalf / kRun * kRun;
      const int first = fragment / kHalf * 2 * kBlocks + element / 2;
      const bool first_block = run == 0 || (run < kScaleBlock / 8 && run < boundary_);
      return first_block ? factors_[first] : factors_[first + 2 * (kBlocks - 1)];
    }
  }

  // Without swap-AB, a tile's rows of one matrix lie in this many blocks at most.
  static constexpr int kBlocks = kScaleBlock % (kColumns / kHalves) == 0 ? 1 : 2;
  static constexpr int kFactors = kSwapped ? kColumns / 4 : 2 * kHalves * kBlocks;

  float factors_[kFactors];
  u32 weights_[kSlabs];  // These and the next are offsets among a stage's scales.
  u32 token_;
  int boundary_;  // The second block starts at this fragment.
};

#if BLOCK_SCALED
template <int kColumns>
using Promotion = ScaledPromotion<kColumns>;
#else
template <int kColumns>
using Promotion = PlainPromotion;
#endif

// Each stage's accumulators, of 128 FP8 products, are added in fp32. A consumer starts no wgmma
// meanwhile, and the other has too little work to hide much more than that. So all that the next
// stage needs is done while this one's last wgmmas run.
template <int kColumns>
DEVICE_FUNCTION void MultiplyPrecisely(Accumulators& sums, const StageReader& first,
                                       Pipeline& pipeline, const Tile& tile) {
  Fragment part[kColumns / 8];
  Promotion<kColumns> promotion(tile);
  Stage stage = pipeline.AwaitFull();
  StageReader reader = first.At(stage);
  u32 scales = stage.scales();
#pragma unroll 1
  for (int left = tile.steps.count - 1; left >= 0; --left) {
    const Stage current = stage;
    Pipeline::Arrival arrival;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      if (!kSwapped) promotion.Load(scales, slab);
      FenceOperand(part);
      BeginMmas();
      reader.Start<kColumns>(part, slab, false);
      CommitMmas();
      if (kSwapped) promotion.Load(scales, slab);
      if (slab == kSlabs - 1) {
        stage = pipeline.TakeAhead(left > 0, arrival);
        reader = first.At(stage);
        reader.FenceDescriptors();
        scales = stage.scales();
        FenceOperand(scales);
      }
      AwaitMmas<0>();
      FenceOperand(part);
      if (slab == kSlabs - 1) pipeline.Release(current);
      promotion.Add(sums[slab], part);
      FenceOperand(sums[slab]);
    }
    arrival.Await();
  }
}

// A binary has the main loop once for each of its widths, and a launch picks one.
template <typename Callback>
DEVICE_FUNCTION void Multiply(const Params& params, Accumulators& sums, Pipeline& pipeline,
                              const Tile& tile, Callback on_started) {
  const StageReader reader(pipeline.At(0));
  // The first wgmma needs no zeros, but with undefined registers the assembler may put a wait into
  // the loop.
  if (kSwapped || kPrecise || kSeveralWidths) Clear(sums);
  WithWidth(MmaColumns(params), [&]<int kColumns>() {
    if constexpr (kPrecise) {
      MultiplyPrecisely<kColumns>(sums, reader, pipeline, tile);
      on_started();
    } else {
      MultiplyFast<kColumns>(sums, reader, pipeline, tile.steps.count, on_started);
    }
  });
#pragma unroll
  for (Slab& slab : sums) {
    FenceOperand(slab);
    if constexpr (TYPE == kInt8) {
#pragma unroll
      for (int i = 0; i < kFragments * 4; ++i) {
        slab[i / 4][i % 4] = static_cast<float>(static_cast<i32>(BitsOfFloat(slab[i / 4][i % 4])));
      }
    }
  }
}

// A consumer whose rows are all past the end calls this, and leaves the tensor cores to the other.
DEVICE_FUNCTION void PassStages(Pipeline& pipeline, int steps) {
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const Stage stage = pipeline.AwaitFull();
    __syncwarp();
    pipeline.Release(stage);
  }
}
