// The steps that take tokens to their experts' rows. Few picks need only Gather. Many take Count,
// Route and Scatter.
#include "kernels_src/layers/picks.cuh"

// Calls visit(pick, expert) for the picks of one of so many blocks.
template <typename Visit>
DEVICE_FUNCTION void ForEachPick(const Routing& routing, u32 block, u32 blocks, const Place& place,
                                 Visit visit) {
#pragma unroll 4
  for (u32 pick = block * place.threads + place.thread; pick < routing.picks;
       pick += blocks * place.threads) {
    visit(pick, ExpertOf(routing, pick));
  }
}

template <typename Count>
DEVICE_FUNCTION void CountPicks(const Routing& routing, u32 block, u32 blocks, const Place& place,
                                Count* counts) {
  for (u32 expert = place.thread; expert <= routing.experts; expert += place.threads)
    place.shared[expert] = 0;
  SyncBlock();
  ForEachPick(routing, block, blocks, place,
              [&](u32 /*pick*/, u32 expert) { FetchAdd(place.shared[expert], 1); });
  SyncBlock();
  for (u32 expert = place.thread; expert < routing.experts; expert += place.threads)
    counts[expert] = place.shared[expert];
}

DEVICE_FUNCTION void Count(const RouteParams& p, const Place& place) {
  CountPicks(p.routing, place.block, p.blocks, place,
             p.block_counts + place.block * p.routing.experts);
}

// The order of an expert's rows may differ from call to call, but a row's result does not depend on
// its place.
DEVICE_FUNCTION void Route(const RouteParams& p, const Place& place) {
  const Routing& routing = p.routing;
  const u32 experts = routing.experts;
  u32* const totals = place.shared;
  u32* const next_rows = place.shared + experts;
  for (u32 expert = place.thread; expert < experts; expert += place.threads) {
    u32 total = 0;
    u32 in_earlier_blocks = 0;
#pragma unroll 8
    for (u32 block = 0; block < p.blocks; ++block) {
      const u32 count = p.block_counts[block * experts + expert];
      total += count;
      in_earlier_blocks += block < place.block ? count : 0;
    }
    totals[expert] = total;
    next_rows[expert] = in_earlier_blocks;
    if (place.block == 0) routing.counts[expert] = total;
  }
  SyncBlock();
  for (u32 expert = place.thread; expert < experts; expert += place.threads) {
    u32 first_row = 0;
#pragma unroll 8
    for (u32 before = 0; before < expert; ++before) first_row += totals[before];
    next_rows[expert] += first_row;
  }
  SyncBlock();
  ForEachPick(routing, place.block, p.blocks, place, [&](u32 pick, u32 expert) {
    const i32 row = expert < experts ? FetchAdd(next_rows[expert], 1) : -1;
    routing.places[pick] = row;
    if (row >= 0) p.row_experts[row] = expert;
  });
}

// A block copies one token to each of its rows.
DEVICE_FUNCTION void Scatter(const GatherParams& p, const Place& place) {
  for (u32 first = place.thread * kRunElements; first < p.columns;
       first += place.threads * kRunElements) {
    const Run run(p.tokens.Row(place.block), first, p.columns);
    for (i32 pick = 0; pick < p.routing.top_k; pick += kPicksAtOnce) {
      const PickedRows picked(p.routing, place.block, pick);
#pragma unroll
      for (const i32 row : picked.rows) {
        if (row >= 0) run.StoreInWorkspace(p.rows.Row(row), first);
      }
    }
  }
}

// A block copies one pick's token to its row, which it finds by counting the picks that sort before
// its own. A further block writes the counts.
DEVICE_FUNCTION void Gather(const GatherParams& p, const Place& place) {
  const Routing& routing = p.routing;
  if (place.block == routing.picks) return CountPicks(routing, 0, 1, place, routing.counts);
  // The token's first runs arrive while the block counts.
  const u8* const token =
      p.tokens.Row(static_cast<u32>(place.block) / static_cast<u32>(routing.top_k));
  const u32 start = place.thread * kRunElements;
  const u32 stride = place.threads * kRunElements;
  Run runs[kHeldRuns];
#pragma unroll
  for (int held = 0; held < kHeldRuns; ++held)
    runs[held] = Run(token, start + held * stride, p.columns);

  const u32 own = ExpertOf(routing, place.block);
  u32 before = 0;
  ForEachPick(routing, 0, 1, place,
              [&](u32 pick, u32 expert) { before += expert < own + (pick < place.block ? 1 : 0); });
  const i32 row = own < routing.experts ? SumOfBlock(before, place) : -1;
  if (place.thread == 0) routing.places[place.block] = row;
  if (row < 0) return;
  if (place.thread == 0) p.row_experts[row] = own;
#pragma unroll
  for (int held = 0; held < kHeldRuns; ++held) {
    if (start + held * stride < p.columns)
      runs[held].StoreInWorkspace(p.rows.Row(row), start + held * stride);
  }
  for (u32 first = start + kHeldRuns * stride; first < p.columns; first += stride)
    Run(token, first, p.columns).StoreInWorkspace(p.rows.Row(row), first);
}

LAYER_KERNEL(layer_count, RouteParams, Count, kRouteThreads)
LAYER_KERNEL(layer_route, RouteParams, Route, kRouteThreads)
LAYER_KERNEL(layer_scatter, GatherParams, Scatter, kBlockThreads)
LAYER_KERNEL(layer_gather, GatherParams, Gather, kBlockThreads)
