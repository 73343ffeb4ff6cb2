// Adds up a staged tile whose K is split across a cluster. The blocks deal out its consumer warps.
// Each warp sends its sums to the same warp in the block that was dealt it, which adds them to its
// own in a fixed order.
#pragma once

#include "kernels_src/hopper/device/multiply.cuh"

// Whether this warp now has the whole sums. All of the cluster's consumers call it, once.
DEVICE_FUNCTION bool GatherParts(Sums& sums, const Seat& seat) {
  constexpr int kWarps = kConsumerThreads / kWarpThreads;
  constexpr int kPieces = kSlabs * kFragments;
  constexpr int kPieceBytes = kWarpThreads * sizeof(sums[0][0]);
  constexpr int kWarpBytes = kPieces * kPieceBytes;
  const int others = seat.parts - 1;
  const int round = seat.PerPart(Warp());
  const int owner = Warp() - round * seat.parts;
  const u32 room = PartsRoom() + round * others * kWarpBytes + Lane() * 16;

  if (threadIdx.x == 0) {
    ArriveExpecting(PartsBarrier(), seat.Dealt(kWarps) * others * kWarpBytes);
  }
  MeetCluster();  // Until then, some are still reading their stages.
  if (owner != seat.part) {
    const int rank = seat.RankOf(owner, seat.peer);
    const u32 place = InBlock(room + (seat.part - (seat.part > owner)) * kWarpBytes, rank);
    const u32 barrier = InBlock(PartsBarrier(), rank);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      SendToCluster(place + i * kPieceBytes, sums[i / kFragments][i % kFragments], barrier);
    }
    return false;
  }

  Await(PartsBarrier(), 0);
#pragma unroll 1
  for (int other = 0; other < others; ++other) {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      AddShared(sums[i / kFragments][i % kFragments], room + other * kWarpBytes + i * kPieceBytes);
    }
  }
  return true;
}
