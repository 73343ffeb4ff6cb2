// The body of every Hopper GEMM.
#pragma once

#include "kernels_src/gemm/sm90/device/residual.cuh"
#include "kernels_src/gemm/sm90/device/unused_rows.cuh"
#if PACKED_TYPE
#include "kernels_src/gemm/sm90/device/packed_multiply.cuh"
#elif MIXED_INPUT
#include "kernels_src/gemm/sm90/device/mixed_multiply.cuh"
#endif
#if TMA
#include "kernels_src/gemm/sm90/device/tma_loader.cuh"
#else
#include "kernels_src/gemm/sm90/device/copy_loader.cuh"
#endif

// Fetching a tensor map takes as long as a load, so it starts before anything else. It would hold
// up a producer, and the last consumer warp has the least to do.
DEVICE_FUNCTION void PrefetchMaps(const Params& params) {
  if (threadIdx.x != kConsumerThreads - kWarpThreads) return;
#if TMA
#pragma unroll
  for (const TensorMap& map : params.b_maps) PrefetchMap(map);
  PrefetchMap(params.a_map);
#endif
#if CUTS_LAST_BOX
  PrefetchMap(params.last_a_map);
#endif
#if TMA_STORE
#pragma unroll
  for (const TensorMap& map : params.out_maps) PrefetchMap(map);
#endif
}

// A CTA's place in the work, which each of its threads has a copy of.
struct Work {
  const Params& params;
  int warp = Warp();
  ClusterCoord coord;
  Tiles tiles;
  Pipeline pipeline;
  Tile tile;
  u32 tiles_taken = 0;  // It counts this one too.
  bool has_tile = false;

  DEVICE_FUNCTION explicit Work(const Params& all)
      : params(all), coord(all), tiles(all, coord), pipeline(all, coord) {}

  DEVICE_FUNCTION bool IsProducer() const { return warp >= kConsumerThreads / kWarpThreads; }

  // Finds the first tile, if that is known already.
  DEVICE_FUNCTION void LookAhead() {
    if constexpr (Tiles::kKnownAtLaunch) Advance();
  }

  // Nothing that the previous kernel may write is read before this, and nothing at all is written.
  DEVICE_FUNCTION void Begin() {
    PdlWait();
    if constexpr (!Tiles::kKnownAtLaunch) Advance();
  }

  DEVICE_FUNCTION void Advance() { has_tile = tiles.Find(tiles_taken++, tile); }
};

template <typename Loader>
DEVICE_FUNCTION void ProduceWith(Work& work) {
  const bool preload = kSwapped && work.params.tiling.preload;
  const Loader loader(work.params, work.coord);
  work.LookAhead();
  work.pipeline.AwaitBarriers(/*loads=*/true);
  if (!preload || !Loader::kLoadsWeights) {
    work.Begin();
    if constexpr (TMA && !Loader::kLoadsWeights) MbarrierArriveIf(Lane() == 0, StartedBarrier());
    // A kernel that preloads needs time to do so, and takes only what its stages hold.
    if (preload) PdlLaunchDependents();
  }

  for (; work.has_tile; work.Advance()) loader.Load(work.pipeline, work.tile);
  // Otherwise only now, so that the next kernel's first loads follow on from this one's last.
  if (!preload) PdlLaunchDependents();
  work.pipeline.AwaitPeers();
}

DEVICE_FUNCTION void Produce(Work& work) {
#if TMA
  // Only a producer that is a whole warpgroup has idle warps, and needs the second test.
  const int warp = work.warp - kConsumerThreads / kWarpThreads;
  if (warp == 1) {
    ProduceWith<OperandLoader<false>>(work);
  } else if (warp == 0 || kProducerThreads == kTmaWarps * kWarpThreads) {
    ProduceWith<OperandLoader<true>>(work);
  } else {
    work.pipeline.AwaitBarriers(/*loads=*/false);
  }
#else
  ProduceWith<CopyLoader>(work);
#endif
}

// Keeps the memory busy while the previous kernel is still running. That is right for any weights,
// as a later write would replace them in L2. Once the producer has started, it would only hold up
// its loads.
DEVICE_FUNCTION void PrefetchWeights(const Work& work) {
#if TMA
  if (work.warp != 0 || !work.has_tile) return;
  if (__all_sync(kAllLanes, !MbarrierTest(StartedBarrier(), 0)) && Elected()) {
    OperandLoader<true>(work.params, work.coord).Prefetch(work.tile, work.params.tiling.prefetch);
  }
  __syncwarp();
#endif
}

template <typename Epilogue>
DEVICE_FUNCTION void Consume(Work& work) {
  const Params& params = work.params;
  work.pipeline.InitBarriers(work.warp);
  work.pipeline.AwaitBarriers(/*loads=*/false);
  work.LookAhead();
  work.pipeline.PrepareSignals(work.coord, work.warp);
  PrefetchWeights(work);
  const PingPongOrder order;
  Epilogue epilogue(params, work.coord);
#if PACKED_TYPE
  if (work.has_tile) ScaleReader(params, work.tile, work.tile.steps).Prefetch();
#endif
  work.Begin();

  if (kGrouping == Grouping::kMasked && params.zero_unused_rows) ZeroUnusedRows(params);

  for (; work.has_tile; work.Advance()) {
    const Tile& tile = work.tile;
    const int steps = tile.steps.count;
    if (!order.IsMine(work.tiles_taken - 1)) {
      work.pipeline.Skip(steps);
    } else if (!kSwapped && !kPingPong && work.coord.splits == 1 &&
               !work.pipeline.SignalsByWarpgroup() && tile.m + WarpgroupRow() >= tile.m_end) {
      PassStages(work.pipeline, steps);
    } else {
      const Factors factors(params, tile);
      typename Epilogue::Preparation prepared(params, tile);
      Accumulators sums;
#if PACKED_TYPE
      MultiplyPacked(sums, work.pipeline, {params, tile, tile.steps}, steps);
#elif MIXED_INPUT
      MultiplyMixed(params, tile, sums, work.pipeline);
#else
      Multiply(params, sums, work.pipeline, tile, order);
#endif
      epilogue.Store(sums, factors, prepared, tile);
    }
  }
  epilogue.Finish();
}

template <typename Epilogue>
DEVICE_FUNCTION void Gemm(const Params& params) {
  static_assert(!MOVES_REGISTERS || kProducerThreads == kWarpgroupThreads);
  static_assert(!MOVES_REGISTERS || kConsumers == 2 || (kConsumers == 3 && TMA && !kPingPong));

  DeclareSlabs();
  PrefetchMaps(params);
  Work work(params);
  if (work.IsProducer()) {
    if constexpr (MOVES_REGISTERS) ShrinkRegisters<kProducerRegisters>();
    Produce(work);
  } else {
    if constexpr (MOVES_REGISTERS) GrowRegisters<kConsumerRegisters>();
    Consume<Epilogue>(work);
  }
}
