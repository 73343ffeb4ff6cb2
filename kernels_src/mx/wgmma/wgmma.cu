// mx_gemm for few tokens on Hopper. A block expands its tokens into shared memory while its first
// weights are on their way. From then on each warp streams one tile of weights through registers.
#include "kernels_src/mx/wgmma/epilogue.cuh"
#include "kernels_src/mx/wgmma/multiply.cuh"

extern "C" __global__ void __launch_bounds__(kMostThreads, 1)
    mx_wgmma(const __grid_constant__ Params params) {
  const Share share(params);
  const Layout layout(params, share);
  if (share.warp == 0 && Elected()) {
    PrefetchMap(params.weights);
    ExpectParts(share, layout);
  }
  Ring ring(params, share, layout);
  PrefetchTokens(params.operands, share.tokens);
  if (params.preload == 1) ring.Fill();
  ring.Prefetch(params.operands, params.prefetch_steps);
  WaitForKernelAhead();
  LetNextKernelStart();
  if (params.preload == 2) ring.Fill();

  Sums sums = {};
#pragma unroll 1
  for (int first = share.first_step; first < share.end_step; first += params.phase_steps) {
    const int steps = min(share.end_step - first, static_cast<int>(params.phase_steps));
    // Ahead of the weights, or they would queue behind them.
    const TokenUnits tokens(params.operands, share, first, steps);
    if (first != share.first_step) {
      __syncthreads();
    } else if (params.preload == 0) {
      ring.Fill();
    }
    tokens.Store(layout.tokens);
    __syncthreads();
#pragma unroll 1
    for (int step = share.turn; step < steps; step += share.stride) {
      MultiplyStep(sums, ring, layout.tokens + step * kTokenStepBytes);
    }
  }

  ExchangeParts(params, share, layout, sums);
  StoreTotals(params, share, layout);
}
