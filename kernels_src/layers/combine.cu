// Adds up each token's results from its experts, of TYPE. It works in fp32, and rounds once.
#include "kernels_src/layers/picks.cuh"

DEVICE_FUNCTION float ShareOf(const CombineParams& p, i64 pick) {
  return p.half_shares ? Widened(static_cast<const u16*>(p.shares)[pick])
                       : LoadNumber<kF32>(p.shares, pick);
}

// A token's picks are added in their own order, and then their biases.
DEVICE_FUNCTION void Combine(const CombineParams& p, const Place& place) {
  const Routing& routing = p.routing;
  ForEachRun(p.tokens, p.columns, place, [&](i64 token, u32 first) {
    float sums[kRunElements] = {};
    const auto add = [&](const Run& run, float share) {
#pragma unroll
      for (int i = 0; i < kRunElements; ++i) sums[i] += share * run[i];
    };
    const i64 first_pick = token * routing.top_k;
    for (i32 pick = 0; pick < routing.top_k; pick += kPicksAtOnce) {
      const PickedRows picked(routing, token, pick);
      Run runs[kPicksAtOnce];
      float shares[kPicksAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kPicksAtOnce; ++i) {
        if (picked.rows[i] >= 0) runs[i] = Run::InWorkspace(p.rows.Row(picked.rows[i]), first);
      }
#pragma unroll
      for (int i = 0; i < kPicksAtOnce; ++i) {
        if (picked.rows[i] >= 0) shares[i] = ShareOf(p, first_pick + pick + i);
      }
#pragma unroll
      for (int i = 0; i < kPicksAtOnce; ++i) add(runs[i], shares[i]);
    }
#pragma unroll 4
    for (i32 pick = 0; p.bias != nullptr && pick < routing.top_k; ++pick) {
      const u32 expert = ExpertOf(routing, first_pick + pick);
      const bool exists = expert < routing.experts;
      add(BiasOf(p.bias, exists ? expert : 0, first, exists ? p.columns : 0),
          exists ? ShareOf(p, first_pick + pick) : 0);
    }
    Run(sums).Store(p.out.Row(token), first, p.columns);
  });
}

LAYER_KERNEL(layer_combine, CombineParams, Combine, kBlockThreads)
