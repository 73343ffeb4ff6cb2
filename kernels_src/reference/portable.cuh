// What lets one kernel run on a GPU and on a CPU. A CPU's block is one warp of one thread.
#pragma once

#include "kernels_src/device/cpu_block.cuh"
#include "kernels_src/device/numbers.cuh"
#include "kernels_src/reference/parameters.cuh"

namespace reference {

// Says where the calling thread is in a grid of one dimension.
struct Place {
  i64 block;
  i64 blocks;
  int thread;
  int threads;
};

#ifdef __CUDACC_RTC__

constexpr bool kOnGpu = true;
constexpr int kThreads = kGpuThreads;
constexpr int kWarpSize = 32;

#define BLOCK_SHARED __shared__

// Defines the kernel `entry`, which calls `function` with its parameters and its Place.
#define KERNEL(entry, Parameters, function, ...)                                \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                     \
      entry(const __grid_constant__ Parameters parameters) {                    \
    function(parameters, {blockIdx.x, gridDim.x, static_cast<int>(threadIdx.x), \
                          static_cast<int>(blockDim.x)});                       \
  }

DEVICE_FUNCTION void SyncBlock() { __syncthreads(); }

// These three combine `value` from each thread of a warp into `total`.
DEVICE_FUNCTION void AddInto(u64& total, u64 value) {
  for (int step = 1; step < kWarpSize; step *= 2) value += __shfl_xor_sync(~0U, value, step);
  if (threadIdx.x % kWarpSize == 0 && value != 0) atomicAdd(&total, value);
}

DEVICE_FUNCTION void XorInto(u64& total, u64 value) {
  for (int step = 1; step < kWarpSize; step *= 2) value ^= __shfl_xor_sync(~0U, value, step);
  if (threadIdx.x % kWarpSize == 0 && value != 0) atomicXor(&total, value);
}

DEVICE_FUNCTION void MaxInto(u64& total, u64 value) {
  for (int step = 1; step < kWarpSize; step *= 2) {
    const u64 other = __shfl_xor_sync(~0U, value, step);
    if (other > value) value = other;
  }
  if (threadIdx.x % kWarpSize == 0 && value != 0) atomicMax(&total, value);
}

DEVICE_FUNCTION i64 Nanos() {
  i64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

DEVICE_FUNCTION void LetDependentsRunFor(i64 nanos) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  for (const i64 start = Nanos(); Nanos() - start < nanos;) {
  }
}

#elif defined(__HIP__)

constexpr bool kOnGpu = true;
constexpr int kThreads = kGpuThreads;
constexpr int kWarpSize = 32;  // A wave of 64 acts as two warps.

#define BLOCK_SHARED __attribute__((shared))

// Clang has no use for a least number of blocks.
#define KERNEL(entry, Parameters, function, threads, ...)                                 \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void entry( \
      const Parameters parameters) {                                                      \
    function(parameters, CurrentPlace());                                                 \
  }

DEVICE_FUNCTION Place CurrentPlace() {
  const u32 threads = __builtin_amdgcn_workgroup_size_x();
  return {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_grid_size_x() / threads,
          static_cast<int>(__builtin_amdgcn_workitem_id_x()), static_cast<int>(threads)};
}

DEVICE_FUNCTION void SyncBlock() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Combines `value` from each thread of a warp. The warp's first thread gets the result, and the
// others get zero.
template <typename Combine>
DEVICE_FUNCTION u64 AcrossWarp(u64 value, Combine combine) {
  const u32 lane = __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
  for (int step = 1; step < kWarpSize; step *= 2) {
    const int source = 4 * (lane ^ step);
    const u32 low = __builtin_amdgcn_ds_bpermute(source, static_cast<int>(value));
    const u32 high = __builtin_amdgcn_ds_bpermute(source, static_cast<int>(value >> 32));
    value = combine(value, u64{high} << 32 | low);
  }
  return lane % kWarpSize == 0 ? value : 0;
}

DEVICE_FUNCTION void AddInto(u64& total, u64 value) {
  value = AcrossWarp(value, [](u64 a, u64 b) { return a + b; });
  if (value != 0) __hip_atomic_fetch_add(&total, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DEVICE_FUNCTION void XorInto(u64& total, u64 value) {
  value = AcrossWarp(value, [](u64 a, u64 b) { return a ^ b; });
  if (value != 0) __hip_atomic_fetch_xor(&total, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DEVICE_FUNCTION void MaxInto(u64& total, u64 value) {
  value = AcrossWarp(value, [](u64 a, u64 b) { return a > b ? a : b; });
  if (value != 0) __hip_atomic_fetch_max(&total, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// HIP has no dependent launches.
DEVICE_FUNCTION void LetDependentsRunFor(i64 /*nanos*/) {}

#else

constexpr bool kOnGpu = false;
constexpr int kThreads = 1;
constexpr int kWarpSize = 1;

#define BLOCK_SHARED

#define KERNEL(entry, Parameters, function, ...)                                 \
  extern "C" void entry(const Parameters* parameters, const Block* block) {      \
    function(Parameters(*parameters), {block->index[0], block->count[0], 0, 1}); \
  }

DEVICE_FUNCTION void SyncBlock() {}

DEVICE_FUNCTION void AddInto(u64& total, u64 value) {
  __atomic_fetch_add(&total, value, __ATOMIC_RELAXED);
}

DEVICE_FUNCTION void XorInto(u64& total, u64 value) {
  __atomic_fetch_xor(&total, value, __ATOMIC_RELAXED);
}

DEVICE_FUNCTION void MaxInto(u64& total, u64 value) {
  u64 seen = 0;
  while (seen < value && !__atomic_compare_exchange_n(&total, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}

// A CPU's launches never overlap.
DEVICE_FUNCTION void LetDependentsRunFor(i64 /*nanos*/) {}

#endif

DEVICE_FUNCTION i64 Pieces(i64 extent, i64 piece) { return (extent + piece - 1) / piece; }

DEVICE_FUNCTION char* RowOf(const Tensor& tensor, i64 batch, i64 row) {
  return tensor.data + batch * tensor.batch_stride + row * tensor.pitch;
}

// A thread's part in a run of one row: every kWarpSize-th column from `first` up to `end`.
struct Run {
  i64 batch;
  i64 row;
  i64 first;
  i64 end;
};

// Warps take the runs in turn.
template <typename Visit>
DEVICE_FUNCTION void ForEachRun(const Tensor& tensor, Place place, Visit visit) {
  constexpr int kRun = kOnGpu ? 256 : 4096;
  constexpr int kWarps = kThreads / kWarpSize;
  const i64 runs_in_row = Pieces(tensor.cols, kRun);
  const i64 runs = tensor.batches * tensor.rows * runs_in_row;
  for (i64 run = place.block * kWarps + place.thread / kWarpSize; run < runs;
       run += place.blocks * kWarps) {
    const i64 line = run / runs_in_row;
    const i64 start = run % runs_in_row * kRun;
    const i64 end = start + kRun < tensor.cols ? start + kRun : tensor.cols;
    visit(Run{line / tensor.rows, line % tensor.rows, start + place.thread % kWarpSize, end});
  }
}

// Calls visit(row's address, column, index) for each of a run's elements.
template <typename Visit>
DEVICE_FUNCTION void ForEachElement(const Tensor& tensor, const Run& run, Visit visit) {
  char* const row = RowOf(tensor, run.batch, run.row);
  const i64 before = (run.batch * tensor.rows + run.row) * tensor.cols;
  for (i64 col = run.first; col < run.end; col += kWarpSize) visit(row, col, before + col);
}

// This does the same once for each element of the tensor.
template <typename Visit>
DEVICE_FUNCTION void ForEachElement(const Tensor& tensor, Place place, Visit visit) {
  ForEachRun(tensor, place, [&](const Run& run) { ForEachElement(tensor, run, visit); });
}

// Types are chosen at run time, so that one binary checks many problems.
DEVICE_FUNCTION float Load(i64 type, const void* row, i64 col) {
  if (type == kBf16) return LoadNumber<kBf16>(row, col);
  if (type == kF32) return LoadNumber<kF32>(row, col);
  return type == kF16 ? LoadNumber<kF16>(row, col) : LoadNumber<kE4m3>(row, col);
}

}  // namespace reference
