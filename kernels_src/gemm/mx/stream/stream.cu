// mx_gemm for few tokens, with mma.sync. Each warp streams its own share of both operands, and
// meets the others only to add up.
#include "kernels_src/gemm/mx/stream/epilogue.cuh"

// Keeps the memory busy before the PDL wait.
DEVICE_FUNCTION void Prefetch(const Params& params, const Share& share) {
  if (params.prefetch_blocks == 0) return;
  const Operands& operands = params.operands;
  PrefetchTokens(operands, share.tokens);
  for (int index = Lane() * share.split + share.part; index < share.weights.count;
       index += kWarpThreads * share.split) {
    const int row = share.weights.first + index;
    PrefetchBytes(operands.b_scale.Row(row), params.prefetch_blocks);
    PrefetchBytes(operands.b.Row(row), params.prefetch_blocks * sizeof(WeightBlock));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    mx_stream(const __grid_constant__ Params params) {
  const Share share(params);
  const u32 place = SharedBase() + Warp() * kWarpBytes;
  Ring ring(params.operands, share, place);
  Prefetch(params, share);
  PdlWait();
  PdlLaunchDependents();

  ring.Fill();
  Accumulators sums = {};
#pragma unroll 1
  for (; ring.Left() > 0; ring.NextStep()) MultiplyStep(sums, ring);

  AwaitCopies();
  __syncwarp();
  PublishSums(sums, place);
  __syncthreads();
  StoreTotals(params.operands, share, place - share.part * kWarpBytes);
}
