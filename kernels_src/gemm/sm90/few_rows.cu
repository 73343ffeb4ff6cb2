// This GEMM gives the weights the tensor cores' 64 rows (swap-AB), so a tile may have any multiple
// of 8 tokens. With few tokens, K is split across a cluster until every SM is loading.
#include "kernels_src/gemm/sm90/device/gemm.cuh"
#include "kernels_src/gemm/sm90/device/swapped_epilogue.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    hopper_few_rows(const __grid_constant__ Params params) {
  Gemm<SwappedEpilogue>(params);
}
