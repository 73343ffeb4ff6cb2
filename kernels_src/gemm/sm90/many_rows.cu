// This GEMM is for many tokens, where the tensor cores set the pace. Two or three consumers hold
// large tiles in the registers that the producer gives up.
#include "kernels_src/gemm/sm90/device/gemm.cuh"
#include "kernels_src/gemm/sm90/device/staged_epilogue.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    hopper_many_rows(const __grid_constant__ Params params) {
  Gemm<StagedEpilogue>(params);
}
