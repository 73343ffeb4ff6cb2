// Fills stages with the tensor memory accelerator. A small tile's step lasts some 200 cycles, in
// which one thread cannot issue both copies. So each operand has a warp, and a loop that does
// nothing else. Each branch before the first copy delays the whole launch.
#pragma once

#include "kernels_src/gemm/sm90/device/layout.cuh"
#include "kernels_src/gemm/sm90/device/staged_scales.cuh"

// Loads one operand. Peers that share it each load a share of every panel's lines, for all of them.
template <bool kWeights>
class OperandLoader {
 public:
  static constexpr bool kLoadsWeights = kWeights;

  DEVICE_FUNCTION OperandLoader(const Params& params, const ClusterCoord& coord)
      : params_(params),
        eviction_(kWeights && params.tiling.evict_first ? Eviction::kFirst : Eviction::kNormal) {
    const int sharers = kWeights ? params.tiling.cluster_m : params.tiling.cluster_n;
    lines_ = !kAlongK ? kStep : kWeights ? ResultWidth(params) : TileHeight(params);
    multicasts_ = sharers > 1;
    lines_ >>= ClusterCoord::Log2(sharers);
    first_line_ = lines_ * (kWeights ? coord.peer_m : coord.peer_n);
    // The CTAs that share weights are neighbours, and those that share tokens are cluster_m apart.
    // The constant has a byte for each cluster_m of 1, 2 and 4, with a bit at every such distance.
    const u32 apart = 0x1155FF >> 8 * ClusterCoord::Log2(params.tiling.cluster_m);
    const u32 peers = kWeights ? ((1 << sharers) - 1) << (coord.peer - coord.peer_m)
                               : (apart & ((1 << coord.peers) - 1)) << coord.peer_m;
    ranks_ = peers << coord.RankOf(coord.split, 0);
  }

  // One thread calls it.
  DEVICE_FUNCTION void Prefetch(const Tile& tile, int most_steps) const {
#pragma unroll 1
    for (int i = 0; i < min(most_steps, tile.steps.count); ++i) {
#pragma unroll
      for (int panel = 0; panel < kCopies; ++panel) {
        PrefetchBox(MapOf(tile, panel), BoxOf(tile, panel, tile.steps.first + i));
      }
    }
  }

  // The whole warp calls it.
  DEVICE_FUNCTION void Load(Pipeline& pipeline, const Tile& tile) const {
    const Share share = ShareOf(pipeline.At(0), tile);
    if (!multicasts_ & !share.empty) [[likely]]
      return LoadSteps<Copy::kOwn>(pipeline, tile, share);
    if (share.empty) return LoadSteps<Copy::kNone>(pipeline, tile, share);
    LoadSteps<Copy::kMulticast>(pipeline, tile, share);
  }

 private:
  static constexpr bool kAlongK = kWeights ? kWeightsAlongK : kTokensAlongK;
  // A step has this many of the map's elements. Packed weights are mapped as bytes.
  static constexpr int kStep = kWeights && kStepBoxes > 1 ? kWeightStepBytes : kStepElements;
  // Beside prepacked weights, each of a step's boxes of tokens is a copy of its own.
  static constexpr bool kTokenBoxes = MIXED_INPUT && !kWeights;
  using Layout = Panels<kWeights ? BLOCK_N : BLOCK_M, kAlongK>;
  static constexpr int kLineBytes = MIXED_INPUT && kWeights ? kWeightStepBytes : Layout::kLineBytes;
  // The gate and up are a copy each.
  static constexpr bool kTwoMatrices = GATED && kWeights;
  static constexpr int kCopies = kTokenBoxes ? kStepBoxes : kTwoMatrices ? kHalves : Layout::kCount;
  static constexpr int kCopyBytes = kTwoMatrices ? kHalfRows * kLineBytes : Layout::kPanelBytes;

  using ScaleLoader = StagedScales::Loader<kWeights>;

  // Each has a loop of its own, as a branch would take a good part of a small tile's step.
  enum class Copy { kNone, kOwn, kMulticast };

  // Where a tile reaches past the last token, its stages keep whatever they held there. That only
  // affects accumulators that are never stored.
  struct Share {
    int stage_bytes;     // All the sharers together load this much of a stage.
    bool empty = false;  // All of this CTA's lines lie past the last token.
    bool cut = false;    // At least one does.
  };

  DEVICE_FUNCTION Share ShareOf(const Stage& stage, const Tile& tile) const {
    if constexpr (kWeights) return {stage.weight_bytes()};
    if constexpr (!CUTS_LAST_BOX) return {stage.token_bytes};
    const int rows = static_cast<int>(params_.m) - tile.m;
    return {min(max(rows, 0), TileHeight(params_)) * kTokenStepBytes, rows <= first_line_,
            rows < first_line_ + lines_};
  }

  // The whole warp waits for each stage. A lone lane would poll the barrier in turn with the
  // others, and take issue slots from the consumer warp that shares its scheduler.
  template <Copy kCopy>
  DEVICE_FUNCTION void LoadSteps(Pipeline& pipeline, const Tile& tile, Share share) const {
    ScaleLoader scales(params_, tile);
    int step = tile.steps.first;
#pragma unroll 1
    do {
      const Stage stage = pipeline.AwaitEmpty();
      if (Elected()) Fill<kCopy>(stage, tile, share, step, scales);
      scales.Advance();
    } while (++step < tile.steps.first + tile.steps.count);
  }

  template <Copy kCopy>
  DEVICE_FUNCTION void Fill(Stage stage, const Tile& tile, Share share, int step,
                            const ScaleLoader& scales) const {
    MbarrierArriveExpectTx(stage.full(), share.stage_bytes + scales.bytes());
    const u32 first = (kWeights ? stage.weights() : stage.tokens()) + first_line_ * kLineBytes;
#pragma unroll
    for (int panel = 0; panel < kCopies; ++panel) {
      const TensorMap& map = MapOf(tile, panel, share.cut);
      const u32 target = first + panel * kCopyBytes;
      if constexpr (kCopy == Copy::kMulticast) {
        MulticastBox(target, map, BoxOf(tile, panel, step), stage.full(), eviction_, ranks_);
      } else if constexpr (kCopy == Copy::kOwn) {
        LoadBox(target, map, BoxOf(tile, panel, step), stage.full(), eviction_);
      }
    }
    scales.Load(stage);
  }

  DEVICE_FUNCTION const TensorMap& MapOf(const Tile& tile, int panel, bool cut = false) const {
#if CUTS_LAST_BOX
    if (cut) return params_.last_a_map;
#endif
    return kWeights ? params_.b_maps[RESULTS > 1 ? tile.part : GATED ? panel : 0] : params_.a_map;
  }

  DEVICE_FUNCTION Coordinates BoxOf(const Tile& tile, int panel, int step) const {
    const int row = kWeights ? tile.n : tile.m;
    const int matrix = kWeights ? tile.group : tile.batch();
    // Beside packed weights, each of a step's boxes of tokens is a matrix of its own.
    if (PACKED_TYPE && !kWeights) return {0, row + first_line_, step * kStepBoxes};
    if (kTokenBoxes) return {(step * kStepBoxes + panel) * kStep, row + first_line_, matrix};
    if (kAlongK) return {step * kStep, row + first_line_, matrix};
    return {row + panel * Layout::kPanelRows, step * kStep + first_line_, matrix};
  }

  const Params& params_;
  Eviction eviction_;
  bool multicasts_;
  u32 ranks_;
  int lines_;  // This CTA loads so many of a panel's lines, from first_line_ on.
  int first_line_;
};
