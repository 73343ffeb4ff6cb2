// Fills stages with the tensor memory accelerator. It takes one warp.
#pragma once

#include "kernels_src/hopper/device/pipeline.cuh"

class Loader {
 public:
  static constexpr int kThreadsUsed = kWarpThreads;

  DEVICE_FUNCTION Loader(const Params& params, const Seat& seat)
      : params_(params),
        steps_(params, seat),
        ranks_(((1 << seat.peers) - 1) << seat.RankOf(seat.part, 0)),
        token_share_(params.cluster_n > 1 ? BLOCK_M / seat.peers * seat.peer : 0),
        weight_share_(params.cluster_m > 1 ? BLOCK_N / seat.peers * seat.peer : 0),
        // Weights that only one tile reads should not push anything else out of L2.
        eviction_(params.m <= BLOCK_M * params.cluster_m ? Eviction::kFirst : Eviction::kNormal) {}

  // Keeps the memory busy while the kernel ahead finishes. Any weights can be brought into L2,
  // where a later write would replace them. Constant ones can be loaded already.
  DEVICE_FUNCTION void GetAhead(const Tile& first) {
    const int ahead = min(static_cast<int>(params_.prefetch), steps_.count);
    loaded_ = params_.preload ? min(static_cast<int>(params_.stages), ahead) : 0;
    if (!Elected()) return;
    for (int step = 0; step < ahead; ++step) {
      if (step < loaded_) {
        BeginStage(Stage{step}, first, step);
      } else {
        PrefetchBox(params_.b_map, WeightsAt(first, step));
      }
    }
  }

  DEVICE_FUNCTION void Load(Pipeline& pipeline, const Tile& tile) {
    for (int step = 0; step < steps_.count; ++step) {
      const Stage stage = pipeline.AwaitEmpty();
      if (Elected()) {
        if (step >= loaded_) BeginStage(stage, tile, step);
        LoadTokens(stage, tile, step);
      }
    }
    loaded_ = 0;
  }

 private:
  DEVICE_FUNCTION int Column(int step) const {
    return (steps_.first + step) * (kStepBytes / static_cast<int>(sizeof(Storage<TYPE>)));
  }

  DEVICE_FUNCTION Coordinates WeightsAt(const Tile& tile, int step) const {
    if (PACKED_TYPE) return {(steps_.first + step) * kWeightStepBytes, tile.n, 0};
    return {Column(step), tile.n + weight_share_, tile.group};
  }

  DEVICE_FUNCTION Coordinates TokensAt(const Tile& tile, int step) const {
    if (PACKED_TYPE) return {0, tile.m, (steps_.first + step) * kStepBoxes};
    return {Column(step), tile.m + token_share_, tile.batch()};
  }

  // Peers that share an operand each load a share of its rows, for all of them. Packed weights have
  // no peers.
  DEVICE_FUNCTION void BeginStage(Stage stage, const Tile& tile, int step) const {
    ArriveExpecting(stage.full(), kStageBytes);
    const u32 target = stage.weights() + weight_share_ * kStepBytes;
    if (params_.cluster_m > 1) {
      MulticastBox(target, params_.b_map, WeightsAt(tile, step), stage.full(), eviction_, ranks_);
    } else {
      LoadBox(target, params_.b_map, WeightsAt(tile, step), stage.full(), eviction_);
    }
  }

  DEVICE_FUNCTION void LoadTokens(Stage stage, const Tile& tile, int step) const {
    const u32 target = stage.tokens() + token_share_ * kStepBytes;
    const Coordinates at = TokensAt(tile, step);
    if (params_.cluster_n > 1) {
      MulticastBox(target, params_.a_map, at, stage.full(), Eviction::kNormal, ranks_);
    } else {
      LoadBox(target, params_.a_map, at, stage.full(), Eviction::kNormal);
    }
  }

  const Params& params_;
  Steps steps_;
  u16 ranks_;
  int token_share_;
  int weight_share_;
  Eviction eviction_;
  int loaded_ = 0;
};
