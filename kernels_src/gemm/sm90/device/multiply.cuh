// A consumer's main loop: it multiplies its rows of a tile, stage by stage.
#pragma once

#include "kernels_src/gemm/sm90/device/layout.cuh"
#include "kernels_src/gemm/sm90/device/named_slab.cuh"
#include "kernels_src/gemm/sm90/device/ping_pong.cuh"
#include "kernels_src/gemm/sm90/device/staged_scales.cuh"

using Accumulators = Slab[kSlabs];

// During the main loop the accumulators are NamedSlabs. This calls visit(slab, its index) for each.
template <int kIndex = 0, typename Visit>
DEVICE_FUNCTION void ForEachSlab(Visit visit) {
  visit(NamedSlab<kIndex>(), kIndex);
  if constexpr (kIndex + 1 < kSlabs) ForEachSlab<kIndex + 1>(visit);
}

// It has a stage's sums until they are promoted. If the widths shared one, the assembler would wait
// for each wgmma.
template <int kColumns>
using StageSlab = NamedSlab<kSlabs + kColumns>;

DEVICE_FUNCTION void DeclareSlabs() {
  ForEachSlab([](auto slab, int /*index*/) { slab.Declare(); });
#define WIDTH(n) \
  if constexpr (kPrecise) StageSlab<n>().Declare();
  MMA_WIDTHS
#undef WIDTH
}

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

  // Starts the stage's wgmmas for the slab with that index. They add to `sums` if kAdd.
  template <int kColumns, bool kAdd, int kMma = 0, typename Sums>
  DEVICE_FUNCTION void Start(Sums sums, int index) const {
    const u32 offset = index * kSlabDistance * kStepBytes;
    const u64 tokens =
        AdvancedDescriptor(tokens_, (kSwapped ? 0 : offset) + kMma * TokenPanels::kMmaBytes);
    const u64 weights =
        AdvancedDescriptor(weights_, (kSwapped ? offset : 0) + kMma * WeightPanels::kMmaBytes);
    if constexpr (kSwapped) {
      sums.template Wgmma<kColumns, kAdd, TYPE, !kWeightsAlongK, !kTokensAlongK>(weights, tokens);
    } else {
      sums.template Wgmma<kColumns, kAdd, TYPE, !kTokensAlongK, !kWeightsAlongK>(tokens, weights);
    }
    if constexpr (kMma + 1 < kStepBytes / kMmaStepBytes)
      Start<kColumns, true, kMma + 1>(sums, index);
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

// The tensor cores keep the accumulators. A stage is held until the next one's wgmmas have been
// started, so that they never idle. The turn passes once the last wgmma is under way.
template <int kColumns>
DEVICE_FUNCTION void MultiplyFast(const StageReader& reader, Pipeline& pipeline, int steps,
                                  const PingPongOrder& order) {
  Stage previous{};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const Stage stage = pipeline.AwaitFull();
    BeginMmas();
    ForEachSlab([&](auto slab, int index) { reader.At(stage).Start<kColumns, true>(slab, index); });
    CommitMmas();
    AwaitMmas<1>();
    pipeline.Release(previous, step > 0);
    previous = stage;
  }
  order.Pass();
  AwaitMmas<0>();
  pipeline.Release(previous);
}

// Without block scales, a stage's sums are added as they are.
struct PlainPromotion {
  DEVICE_FUNCTION explicit PlainPromotion(const Tile& /*tile*/) {}

  DEVICE_FUNCTION void Load(u32 /*scales*/, int /*slab*/) {}

  DEVICE_FUNCTION float Of(int /*fragment*/, int /*element*/) const { return 1; }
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

  DEVICE_FUNCTION float Of(int fragment, int element) const {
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

 private:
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
DEVICE_FUNCTION void MultiplyPrecisely(const StageReader& first, Pipeline& pipeline,
                                       const Tile& tile) {
  const StageSlab<kColumns> part;
  Promotion<kColumns> promotion(tile);
  Stage stage = pipeline.AwaitFull();
  StageReader reader = first.At(stage);
  u32 scales = stage.scales();
#pragma unroll 1
  for (int left = tile.steps.count - 1; left >= 0; --left) {
    const Stage current = stage;
    Pipeline::Arrival arrival;
    ForEachSlab([&](auto slab, int index) {
      if (!kSwapped) promotion.Load(scales, index);
      BeginMmas();
      reader.Start<kColumns, false>(part, index);
      CommitMmas();
      if (kSwapped) promotion.Load(scales, index);
      if (index == kSlabs - 1) {
        stage = pipeline.TakeAhead(left > 0, arrival);
        reader = first.At(stage);
        reader.FenceDescriptors();
        scales = stage.scales();
        FenceOperand(scales);
      }
      AwaitMmas<0>();
      if (index == kSlabs - 1) pipeline.Release(current);
      slab.template AddScaled<kColumns>(part, promotion);
    });
    arrival.Await();
  }
}

// A binary has the main loop once for each of its widths, and a launch picks one.
DEVICE_FUNCTION void Multiply(const Params& params, Accumulators& sums, Pipeline& pipeline,
                              const Tile& tile, const PingPongOrder& order) {
  const StageReader reader(pipeline.At(0));
  // The first wgmma could do without zeros, but NVRTC 12 would then wait for each one.
  ForEachSlab([](auto slab, int /*index*/) { slab.Clear(); });
  order.Await();
  WithWidth(MmaColumns(params), [&]<int kColumns>() {
    if constexpr (kPrecise) {
      MultiplyPrecisely<kColumns>(reader, pipeline, tile);
      order.Pass();
    } else {
      MultiplyFast<kColumns>(reader, pipeline, tile.steps.count, order);
    }
  });
  ForEachSlab([&](auto slab, int index) {
    slab.CopyTo(sums[index]);
    if constexpr (kScaled || RESIDUAL) FenceOperand(sums[index]);  // Large tiles then spill less.
  });
  if constexpr (TYPE == kInt8) {
#pragma unroll
    for (Slab& slab : sums) {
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
