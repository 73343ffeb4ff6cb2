// Every product of 16-bit or FP8 operands, for a GPU that has cp.async and mma.sync.
#include "kernels_src/ampere/device/epilogue.cuh"
#include "kernels_src/ampere/device/main_loop.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    ampere_mma(const __grid_constant__ Params params) {
  const Seat seat;
  Tiles tiles(params);
  Tile tile;

  // Nothing that the kernel ahead may write is read before the wait, and nothing at all is written.
  if (!Tiles::kKnownAtLaunch) WaitForKernelAhead();
  if (kGrouping == Grouping::kPadded && params.zero_unused_rows) ZeroUnusedRows(params);

  for (u32 index = blockIdx.x; tiles.Find(index, tile); index += gridDim.x) {
    Loader loader(params, tile);
    if (Tiles::kKnownAtLaunch && index == blockIdx.x) {
      loader.PrefetchWeights(params.prefetch);
      WaitForKernelAhead();
    }
    Epilogue epilogue(params, tile);
    Sums sums = {};
    MultiplyTile(sums, loader, seat, tile.steps(), params.stages);
    LetNextKernelStart();
    epilogue.Store(sums, seat);
  }
}
