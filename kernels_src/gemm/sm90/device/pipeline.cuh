// A ring of stages in shared memory, which the producer fills and the consumers empty.
#pragma once

#include "kernels_src/gemm/sm90/device/instructions.cuh"
#include "kernels_src/gemm/sm90/device/schedule.cuh"

struct Stage {
  int index;
  u32 first;  // The first stage's address.
  int token_bytes;
  int bytes;

  DEVICE_FUNCTION u32 full() const { return SharedBase() + index * 16; }
  DEVICE_FUNCTION u32 empty() const { return full() + 8; }
  DEVICE_FUNCTION u32 tokens() const { return first + index * bytes; }
  DEVICE_FUNCTION u32 weights() const { return tokens() + token_bytes; }
  DEVICE_FUNCTION int weight_bytes() const { return bytes - token_bytes - kStageScaleBytes; }
  DEVICE_FUNCTION u32 scales() const { return weights() + weight_bytes(); }
};

// A tile's split-K partials are sent to just behind the room for the epilogue, and this barrier
// counts their bytes. Large ones overwrite the stages.
constexpr int kPartialsOffset = kBarrierBytes + kConsumerThreads / kWarpThreads * kWarpStagingBytes;
DEVICE_FUNCTION u32 PartialsBase() { return SharedBase() + kPartialsOffset; }
DEVICE_FUNCTION u32 PartialsBarrier() { return SharedBase() + kMostStages * 16; }

// Waits until the cluster's CTAs can take split-K partials. All consumers call it.
DEVICE_FUNCTION void AwaitRoomForPartials(const Params& params) {
  if (params.tiling.first_stage == kPartialsOffset) MeetCluster();
}

// The warp that loads the tokens arrives at this barrier once its PDL wait is over.
DEVICE_FUNCTION u32 StartedBarrier() { return PartialsBarrier() + 8; }

// One thread's position in the ring.
class Pipeline {
 public:
  DEVICE_FUNCTION Pipeline(const Params& params, const ClusterCoord& coord)
      : stages_(params.tiling.stages),
        first_(SharedBase() + params.tiling.first_stage),
        token_bytes_(TileHeight(params) * kTokenStepBytes),
        stage_bytes_(token_bytes_ + TileWidth(params) * kWeightStepBytes + kStageScaleBytes),
        peers_(coord.peers),
        clustered_(coord.peers * coord.splits > 1) {}

  // A producer writes into its peers' stages too, so their consumers all signal it. In a large
  // cluster that is too much traffic, and each warp signals only every fourth peer. That is enough,
  // as a wgmma belongs to the whole warpgroup: once one warp's wait returns, no warp still reads
  // the stage.
  DEVICE_FUNCTION bool SignalsByWarpgroup() const { return peers_ >= 4; }

  // Four warps share this out, as the lanes of one would take turns at it. With no loop, one fence
  // serves all.
  DEVICE_FUNCTION void InitBarriers(int warp) const {
    if (warp >= 4 || !Elected()) return;
    const int signals = kConsumersOfTile * peers_ * (SignalsByWarpgroup() ? 1 : 4);
#pragma unroll
    for (int first = 0; first < kMostStages; first += 4) {
      MbarrierInit(At(first + warp).full(), TMA ? kTmaWarps : kProducerThreads);
      MbarrierInit(At(first + warp).empty(), signals);
    }
    if (warp == 0) MbarrierInit(PartialsBarrier(), 1);
    if (warp == 1) MbarrierInit(StartedBarrier(), 1);
    PublishBarriers();
  }

  // Every thread of the cluster calls it, before it uses a stage. A producer without peers writes
  // to no other CTA, so it need not wait for them yet.
  DEVICE_FUNCTION void AwaitBarriers(bool loads) const {
    __syncwarp();
    SyncOn(0, kThreads);
    if (!clustered_) return;
    ArriveAtCluster();
    if (!loads || peers_ > 1) AwaitCluster();
  }

  // A consumer calls it before its first Release.
  DEVICE_FUNCTION void PrepareSignals(const ClusterCoord& coord, u32 warp) {
    const int peer = SignalsByWarpgroup() ? Lane() * 4 + warp % 4 : Lane();
    signals_ = peer < peers_;
    peers_barriers_ = MapToCta(At(0).empty(), coord.RankOf(coord.split, peer & (peers_ - 1)));
  }

  DEVICE_FUNCTION Stage At(int index) const { return {index, first_, token_bytes_, stage_bytes_}; }

  DEVICE_FUNCTION Stage AwaitEmpty() {
    MbarrierWait(At(index_).empty(), phase_ ^ 1);
    return Take();
  }

  DEVICE_FUNCTION Stage AwaitFull() {
    MbarrierWait(At(index_).full(), phase_);
    if constexpr (!TMA) FenceSharedWrites();
    return Take();
  }

  // Says whether a stage that was taken ahead is full.
  struct Arrival {
    u32 barrier;
    u32 phase;
    bool complete;

    DEVICE_FUNCTION void Await() const {
      if (!complete) [[unlikely]]
        MbarrierWait(barrier, phase);
      if constexpr (!TMA) FenceSharedWrites();
    }
  };

  // It is AwaitFull with the wait left to `arrival`. It takes no stage unless one is `wanted`.
  DEVICE_FUNCTION Stage TakeAhead(bool wanted, Arrival& arrival) {
    arrival = {At(index_).full(), phase_, MbarrierTest(At(index_).full(), phase_) || !wanted};
    return Take(wanted);
  }

  // A whole warp calls this when it has finished reading the stage. It has no branch, which would
  // take a good part of a small tile's step.
  DEVICE_FUNCTION void Release(Stage stage, bool wanted = true) const {
    // One lane signals for all, so the loads of the others have to be ordered before it.
    if constexpr (kLanesReadStages) __syncwarp();
    wanted &= signals_;
    MbarrierArriveIf(wanted && peers_ == 1, stage.empty());
    MbarrierArriveInClusterIf(wanted && peers_ > 1,
                              peers_barriers_ + (stage.empty() - At(0).empty()));
  }

  // The producer's last act. A signal to a CTA that has exited is a fault, and MeetCluster would
  // not prevent it, as it can overtake a peer's release.
  DEVICE_FUNCTION void AwaitPeers() {
    if (peers_ == 1) {
      if (clustered_) AwaitCluster();  // AwaitBarriers put this off.
      return;
    }
#pragma unroll 1
    for (int i = 0; i < stages_; ++i) AwaitEmpty();
  }

  // Passes over stages that another thread takes.
  DEVICE_FUNCTION void Skip(int count) {
    const u32 index = index_ + count;
    phase_ ^= index / stages_ & 1;
    index_ = index % stages_;
  }

 private:
  DEVICE_FUNCTION Stage Take(bool wanted = true) {
    const Stage stage = At(index_);
    index_ += wanted;
    if (index_ == stages_) {
      index_ = 0;
      phase_ ^= 1;
    }
    return stage;
  }

  int stages_;
  u32 first_;
  int token_bytes_;
  int stage_bytes_;
  int peers_;
  bool clustered_;
  bool signals_ = false;    // This lane signals a peer,
  u32 peers_barriers_ = 0;  // whose first empty barrier this is.
  int index_ = 0;
  u32 phase_ = 0;
};
