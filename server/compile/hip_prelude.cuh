// The common words of the HIP language, for a clang that has none of ROCm's headers. hipRTC has its
// own, and more.

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads, ...)                  \
  __attribute__((amdgpu_flat_work_group_size(1, threads) \
                     __VA_OPT__(, amdgpu_waves_per_eu(__VA_ARGS__))))

using size_t = __SIZE_TYPE__;

#if defined(__GFX9__)
constexpr int warpSize = 64;
#else
constexpr int warpSize = 32;
#endif

struct dim3 {
  unsigned x, y, z;
};

#define __GEMMTUNE_XYZ(stem) (::dim3{stem##_x(), stem##_y(), stem##_z()})
#define threadIdx __GEMMTUNE_XYZ(__builtin_amdgcn_workitem_id)
#define blockIdx __GEMMTUNE_XYZ(__builtin_amdgcn_workgroup_id)
#define blockDim __GEMMTUNE_XYZ(__builtin_amdgcn_workgroup_size)
// The hardware counts a grid in threads.
#define gridDim                                        \
  (::dim3{__builtin_amdgcn_grid_size_x() / blockDim.x, \
          __builtin_amdgcn_grid_size_y() / blockDim.y, \
          __builtin_amdgcn_grid_size_z() / blockDim.z})

__device__ __forceinline__ void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ __forceinline__ void __threadfence() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}

__device__ __forceinline__ unsigned __lane_id() {
  return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
}

// The shuffles take values of four bytes.
template <typename Value>
__device__ __forceinline__ Value __shfl(Value value, int lane, int width = warpSize) {
  const int source = (__lane_id() & ~(width - 1)) + (lane & (width - 1));
  return __builtin_bit_cast(
      Value, __builtin_amdgcn_ds_bpermute(4 * source, __builtin_bit_cast(int, value)));
}

template <typename Value>
__device__ __forceinline__ Value __shfl_xor(Value value, int mask, int width = warpSize) {
  const int own = __lane_id();
  const int end = (own & ~(width - 1)) + width;
  return __shfl(value, (own ^ mask) < end ? own ^ mask : own);
}

template <typename Value>
__device__ __forceinline__ Value __shfl_down(Value value, int step, int width = warpSize) {
  const int own = __lane_id() & (width - 1);
  return __shfl(value, own + step < width ? own + step : own, width);
}

template <typename Value>
__device__ __forceinline__ Value __shfl_up(Value value, int step, int width = warpSize) {
  const int own = __lane_id() & (width - 1);
  return __shfl(value, own >= step ? own - step : own, width);
}

template <typename Value>
__device__ __forceinline__ Value atomicAdd(Value* sum, decltype(+*sum) term) {
  return __hip_atomic_fetch_add(sum, term, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <typename Left, typename Right>
__device__ __forceinline__ auto min(Left left, Right right) {
  return right < left ? right : left;
}

template <typename Left, typename Right>
__device__ __forceinline__ auto max(Left left, Right right) {
  return left < right ? right : left;
}

__device__ __forceinline__ float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__device__ __forceinline__ float fminf(float x, float y) { return __builtin_fminf(x, y); }
__device__ __forceinline__ float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
__device__ __forceinline__ float fabsf(float x) { return __builtin_fabsf(x); }
__device__ __forceinline__ float sqrtf(float x) { return __builtin_sqrtf(x); }
__device__ __forceinline__ float expf(float x) { return __builtin_expf(x); }
