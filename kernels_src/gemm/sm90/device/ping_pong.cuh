// In ping-pong the two consumers take the tensor cores in turn, and each stores its tile while the
// other multiplies.
#pragma once

#include "kernels_src/gemm/sm90/device/settings.cuh"

static_assert(!kPingPong || !kSwapped);

class PingPongOrder {
 public:
  DEVICE_FUNCTION PingPongOrder() {
    if (mine_ == 1) Pass();
  }

  DEVICE_FUNCTION bool IsMine(u32 tile) const { return !kPingPong || tile % 2 == mine_; }

  DEVICE_FUNCTION void Await() const {
    if (kPingPong) SyncOn(kTurnBarrier + mine_, kConsumerThreads);
  }

  DEVICE_FUNCTION void Pass() const {
    if (kPingPong) ArriveOn(kTurnBarrier + (mine_ ^ 1), kConsumerThreads);
  }

 private:
  u32 mine_ = Warp() / 4;
};
