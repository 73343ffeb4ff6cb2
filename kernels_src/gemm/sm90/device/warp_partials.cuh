// Adds up a staged tile whose K is split across a cluster. The CTAs deal out its consumer warps.
// Each warp sends its split-K partials to the same warp in the CTA that was dealt it, which adds
// them to its own in a fixed order.
#pragma once

#include "kernels_src/gemm/sm90/device/multiply.cuh"

// Returns whether this warp now has the complete accumulators. All of the cluster's consumers call
// it, once.
DEVICE_FUNCTION bool GatherPartials(const Params& params, const ClusterCoord& coord,
                                    Accumulators& sums) {
  constexpr int kWarps = kConsumerThreads / kWarpThreads;
  constexpr int kPieces = kSlabs * kFragments;
  constexpr int kPieceBytes = kWarpThreads * sizeof(sums[0][0]);
  const int pieces = kSlabs * TileWidth(params) / 8;
  // Only the last pieces depend on the width, so the others need no branch.
  const auto is_used = [&](int piece) {
    return piece < kSlabs * kLeastFragments || piece < pieces;
  };
  const int warp_bytes = pieces * kPieceBytes;
  const int others = coord.splits - 1;
  const int round = coord.PerSplit(Warp());
  const int owner = Warp() - round * coord.splits;
  const u32 room = PartialsBase() + round * others * warp_bytes + Lane() * 16;

  if (threadIdx.x == 0) {
    MbarrierArriveExpectTx(PartialsBarrier(), coord.ShareOf(kWarps) * others * warp_bytes);
  }
  AwaitRoomForPartials(params);
  if (owner != coord.split) {
    const int rank = coord.RankOf(owner, coord.peer);
    const u32 place = MapToCta(room + (coord.split - (coord.split > owner)) * warp_bytes, rank);
    const u32 barrier = MapToCta(PartialsBarrier(), rank);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (is_used(i)) SendToCluster(place + i * kPieceBytes, sums[i % kSlabs][i / kSlabs], barrier);
    }
    return false;
  }

  MbarrierWait(PartialsBarrier(), 0);
#pragma unroll 1
  for (int other = 0; other < others; ++other) {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (is_used(i))
        AddShared(sums[i % kSlabs][i / kSlabs], room + other * warp_bytes + i * kPieceBytes);
    }
  }
  return true;
}
