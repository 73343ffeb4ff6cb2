// mx_gemm for few tokens, where the packed bytes set the pace. Each warp streams its own share of
// both operands, and meets the others only to add up.
#include "kernels_src/mx/device/epilogue.cuh"

DEVICE_FUNCTION void PrefetchRows(const Matrix& matrix, Rows rows, u32 bytes, const Share& share,
                                  u32 start = 0) {
#if HINT == 4
  for (int row = RowOfLane() * share.split + share.part; row < rows.count; row += 8 * share.split)
    for (u32 b = BlockOfLane() * 64; b < bytes; b += 256)
      PrefetchSector(matrix.Row(rows.first + row) + start + b);
  return;
#endif
  for (int row = Lane() * share.split + share.part; row < rows.count;
       row += kWarpThreads * share.split) {
    PrefetchBytes(matrix.Row(rows.first + row) + start, bytes);
  }
}

// Keeps the memory busy while the kernel ahead ends. The blocks share out the tokens.
DEVICE_FUNCTION void Prefetch(const Params& params, const Share& share) {
  if (params.prefetch_blocks == 0) return;
  PrefetchRows(params.b_scale, share.weights, params.k_blocks, share);
  if (blockIdx.x < share.tokens.count && threadIdx.x == 0) {
    const int token = share.tokens.first + blockIdx.x;
    PrefetchBytes(params.a.Row(token), params.k_blocks * sizeof(TokenPanel::Block));
    if constexpr (!WEIGHT_ONLY) PrefetchBytes(params.a_scale.Row(token), params.k_blocks);
  }
  PrefetchRows(params.b, share.weights, params.prefetch_blocks * sizeof(WeightPanel::Block), share);
}

#if X == 2 || X == 4
#define STAMP(i)                                           \
  if (threadIdx.x == 0) {                                  \
    u64 t;                                                 \
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t));   \
    ((u64*)params.ahead_blocks)[blockIdx.x * 8 + i] = t;   \
    if (i == 0) {                                          \
      u32 s;                                               \
      asm volatile("mov.u32 %0, %smid;" : "=r"(s));        \
      ((u64*)params.ahead_blocks)[blockIdx.x * 8 + 7] = s; \
    }                                                      \
  }
#else
#define STAMP(i)
#endif
extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    mx_stream(const __grid_constant__ Params params) {
  STAMP(0)
  const Share share(params);
  const u32 place = SharedBase() + Warp() * kWarpBytes;
  Ring ring(params, share, place);
  Prefetch(params, share);
  STAMP(1)
  WaitForKernelAhead();
  STAMP(2)

  ring.Fill();
#if X == 2
  AwaitCopyGroups<STAGES*(1 + kTiles) - 1>();
#endif
  STAMP(3)
  Sums sums = {};
#pragma unroll 1
  for (; ring.Left() > 0; ring.NextStep()) {
    if (ring.Left() <= static_cast<int>(params.lead_blocks)) LetNextKernelStart();
#ifdef AHEAD
    {
      const int at =
          (int)params.k_blocks - ring.Left() - share.FirstBlock() + (int)params.prefetch_blocks;
      const int n = min((int)params.k_blocks - at, share.StrideBlocks());
      if (n > 0)
        PrefetchRows(params.b, share.weights, n * sizeof(WeightPanel::Block), share,
                     at * sizeof(WeightPanel::Block));
    }
#endif
#if X == 3
    ring.TakeHead();
#pragma unroll
    for (int i = 0; i < kTiles; ++i) ring.TakeTile(i);
#else
    MultiplyStep(sums, ring);
#endif
  }
  LetNextKernelStart();
  STAMP(4)
  AwaitCopies();
  __syncwarp();
  PublishSums(sums, place);
  __syncthreads();
  STAMP(5)
  StoreTotals(params, share, place - share.part * kWarpBytes);
  STAMP(6)
}
