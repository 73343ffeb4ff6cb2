// The steps between a layer's GEMMs, for rows of TYPE. Each works in fp32, and rounds once.
#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/layers/block.cuh"

using namespace gemmtune::layers;

// Calls visit(row, first column) for the block's share of a matrix's runs.
template <typename Visit>
DEVICE_FUNCTION void ForEachRun(i64 rows, u32 columns, const Place& place, Visit visit) {
  const u32 runs = (columns + kRunElements - 1) / kRunElements;
  for (u32 thread = place.thread; thread < kBlockThreads; thread += place.threads) {
    const i64 index = place.block * kBlockThreads + thread;
    const i64 row = index / runs;
    if (row < rows) visit(row, static_cast<u32>(index - row * runs) * kRunElements);
  }
}

// A block takes a token. A thread holds its first runs and their weights in registers, so that up
// to K = 8192 the GEMM behind it waits for one trip to memory and not for two.
DEVICE_FUNCTION void Normalize(const NormalizeParams& p, const Place& place) {
  constexpr int kHeldRuns = 4;
  const u8* const token = p.tokens.Row(place.block);
  const u32 start = place.thread * kRunElements;
  const u32 stride = place.threads * kRunElements;
  Run runs[kHeldRuns];
  Run weights[kHeldRuns];
#pragma unroll
  for (int held = 0; held < kHeldRuns; ++held) {
    runs[held] = Run(token, start + held * stride, p.k);
    weights[held] = Run(p.weight, start + held * stride, p.k);
  }
  const auto for_each_run = [&](auto visit) {
#pragma unroll
    for (int held = 0; held < kHeldRuns; ++held) {
      if (start + held * stride < p.k) visit(start + held * stride, runs[held], weights[held]);
    }
    for (u32 first = start + kHeldRuns * stride; first < p.k; first += stride)
      visit(first, Run(token, first, p.k), Run(p.weight, first, p.k));
  };

  float squares = 0;
  for_each_run([&](u32 /*first*/, const Run& run, const Run& /*weight*/) {
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) squares += run[i] * run[i];
  });
  const float factor =
      InverseRoot(SumOfBlock(squares, place) / static_cast<float>(p.k) + FloatOfBits(p.eps));
  for_each_run([&](u32 first, const Run& run, const Run& weight) {
    float values[kRunElements];
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) values[i] = run[i] * factor * weight[i];
    Run(values).Store(p.out.Row(place.block), first, p.k);
  });
}

// It is zeros if there is no bias.
DEVICE_FUNCTION Run BiasOf(const u8* bias, i64 expert, u32 first, u32 columns) {
  return bias == nullptr ? Run(bias, 0, 0)
                         : Run(bias + expert * columns * sizeof(u16), first, columns);
}

struct alignas(16) FloatRun {
  float values[kRunElements];
};

DEVICE_FUNCTION FloatRun FirstRunOf(const FinishParams& p, i64 row, u32 first) {
  if (p.first_is_f32)
    return reinterpret_cast<const FloatRun*>(p.first.Row(row))[first / kRunElements];
  const Run run(p.first.Row(row), first, p.columns);
  FloatRun wide;
#pragma unroll
  for (int i = 0; i < kRunElements; ++i) wide.values[i] = run[i];
  return wide;
}

DEVICE_FUNCTION void Finish(const FinishParams& p, const Place& place) {
  ForEachRun(p.rows, p.columns, place, [&](i64 row, u32 first) {
    const FloatRun left = FirstRunOf(p, row, first);
    const Run right(p.second.Row(row), first, p.second.data == nullptr ? 0 : p.columns);
    // A row that no pick has holds anything.
    const u32 named = p.first_bias == nullptr || p.row_experts == nullptr ? 0 : p.row_experts[row];
    const u32 expert = named < p.experts ? named : 0;
    const Run left_bias = BiasOf(p.first_bias, expert, first, p.columns);
    const Run right_bias = BiasOf(p.second_bias, expert, first, p.columns);
    float values[kRunElements];
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) {
      const float sum = left.values[i] + left_bias[i];
      values[i] = p.gated ? Gated<ACTIVATION>(sum, right[i] + right_bias[i])
                          : Activated<ACTIVATION>(sum) + right[i];
    }
    Run(values).Store(p.out.Row(row), first, p.columns);
  });
}

// It is Routing::experts for an id that is no expert's.
DEVICE_FUNCTION u32 ExpertOf(const Routing& routing, i64 pick) {
  const i64 id = routing.int32_ids ? static_cast<const i32*>(routing.ids)[pick]
                                   : static_cast<const i64*>(routing.ids)[pick];
  return id >= 0 && id < routing.experts ? id : routing.experts;
}

// Leaves the counts in shared memory too.
DEVICE_FUNCTION void CountPicks(const Routing& routing, const Place& place) {
  for (u32 expert = place.thread; expert <= routing.experts; expert += place.threads)
    place.shared[expert] = 0;
  SyncBlock();
#pragma unroll 4
  for (u32 pick = place.thread; pick < routing.picks; pick += place.threads)
    FetchAdd(place.shared[ExpertOf(routing, pick)], 1);
  SyncBlock();
  for (u32 expert = place.thread; expert < routing.experts; expert += place.threads)
    routing.counts[expert] = place.shared[expert];
}

// It is one block. The order of an expert's rows may differ from call to call, but a row's result
// does not depend on its place.
DEVICE_FUNCTION void Route(const Routing& routing, const Place& place) {
  CountPicks(routing, place);
  u32* const next_rows = place.shared + routing.experts + 1;
  for (u32 expert = place.thread; expert < routing.experts; expert += place.threads) {
    u32 row = 0;
    for (u32 before = 0; before < expert; ++before) row += place.shared[before];
    next_rows[expert] = row;
  }
  SyncBlock();
#pragma unroll 4
  for (u32 pick = place.thread; pick < routing.picks; pick += place.threads) {
    const u32 expert = ExpertOf(routing, pick);
    routing.places[pick] = expert < routing.experts ? FetchAdd(next_rows[expert], 1) : -1;
  }
}

// A block copies one pick's token to its row. Few picks need no launch of Route: each block counts
// those that sort before its own, and a further block writes the counts.
DEVICE_FUNCTION void Gather(const GatherParams& p, const Place& place) {
  const Routing& routing = p.routing;
  if (place.block == routing.picks) return CountPicks(routing, place);
  const u32 expert = ExpertOf(routing, place.block);
  i32 row = p.routed ? routing.places[place.block] : -1;
  if (!p.routed) {
    u32 before = 0;
    for (u32 pick = place.thread; pick < routing.picks; pick += place.threads) {
      before += ExpertOf(routing, pick) < expert + (pick < place.block ? 1 : 0);
    }
    if (expert < routing.experts) row = SumOfBlock(before, place);
    if (place.thread == 0) routing.places[place.block] = row;
  }
  if (row < 0) return;
  if (place.thread == 0) p.row_experts[row] = expert;
  const u8* const token =
      p.tokens.Row(static_cast<u32>(place.block) / static_cast<u32>(routing.top_k));
  for (u32 first = place.thread * kRunElements; first < p.columns;
       first += place.threads * kRunElements) {
    Run(token, first, p.columns).Store(p.rows.Row(row), first, p.columns);
  }
}

// A token's picks are added in their own order.
DEVICE_FUNCTION void Combine(const CombineParams& p, const Place& place) {
  const Routing& routing = p.routing;
  ForEachRun(p.tokens, p.columns, place, [&](i64 token, u32 first) {
    float sums[kRunElements] = {};
#pragma unroll 4
    for (i64 pick = token * routing.top_k; pick < (token + 1) * routing.top_k; ++pick) {
      const i32 row = routing.places[pick];
      if (row < 0) continue;
      const float share =
          p.half_shares ? LoadNumber<TYPE>(p.shares, pick) : LoadNumber<kF32>(p.shares, pick);
      const Run run(p.rows.Row(row), first, p.columns);
      const Run bias =
          BiasOf(p.bias, p.bias == nullptr ? 0 : ExpertOf(routing, pick), first, p.columns);
#pragma unroll
      for (int i = 0; i < kRunElements; ++i) sums[i] += share * (run[i] + bias[i]);
    }
    Run(sums).Store(p.out.Row(token), first, p.columns);
  });
}

LAYER_KERNEL(layer_normalize, NormalizeParams, Normalize, kBlockThreads)
LAYER_KERNEL(layer_finish, FinishParams, Finish, kBlockThreads)
LAYER_KERNEL(layer_route, Routing, Route, kRouteThreads)
LAYER_KERNEL(layer_gather, GatherParams, Gather, kBlockThreads)
LAYER_KERNEL(layer_combine, CombineParams, Combine, kBlockThreads)
