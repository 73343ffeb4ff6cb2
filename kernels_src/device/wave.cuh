// All that differs between NVIDIA's GPUs and AMD's. Blocks have one dimension, and a power of two
// of threads from 64 to 1024. Whatever names a wave is called by all of its lanes together.
#pragma once

#include "kernels_src/device/numbers.cuh"

namespace portable {

constexpr int kMostThreads = 1024;

#ifdef __CUDACC_RTC__

// Without the 1, the assembler saves registers by waiting for each load before it starts the next.
#define PORTABLE_KERNEL extern "C" __global__ void __launch_bounds__(kMostThreads, 1)
#define PORTABLE_SHARED __shared__

constexpr int kWaveSize = 32;

DEVICE_FUNCTION u32 Thread() { return threadIdx.x; }
DEVICE_FUNCTION u32 BlockX() { return blockIdx.x; }
DEVICE_FUNCTION u32 BlockY() { return blockIdx.y; }

DEVICE_FUNCTION void SyncBlock() { __syncthreads(); }

// The value of the lane whose number differs from this one's in the bit `distance`.
DEVICE_FUNCTION u32 FromLaneAt(u32 distance, u32 value) {
  return __shfl_xor_sync(~0U, value, distance);
}

DEVICE_FUNCTION bool AnyInWave(bool condition) { return __any_sync(~0U, condition); }

DEVICE_FUNCTION void AtomicOr(u32& word, u32 bits) { atomicOr(&word, bits); }
DEVICE_FUNCTION void AtomicAdd(i32& counter, i32 amount) { atomicAdd(&counter, amount); }
DEVICE_FUNCTION u32 FetchAdd(u32& counter, u32 amount) { return atomicAdd(&counter, amount); }

DEVICE_FUNCTION int CountBits(u32 bits) { return __popc(bits); }
DEVICE_FUNCTION int LowestBit(u32 bits) { return __ffs(bits) - 1; }

DEVICE_FUNCTION float WidenF16(u16 code) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
  return value;
}

#else

#define PORTABLE_KERNEL \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, kMostThreads))) void
#define PORTABLE_SHARED __attribute__((shared))

#ifdef __GFX9__
constexpr int kWaveSize = 64;
DEVICE_FUNCTION bool AnyInWave(bool condition) { return __builtin_amdgcn_ballot_w64(condition); }
#else
constexpr int kWaveSize = 32;
DEVICE_FUNCTION bool AnyInWave(bool condition) { return __builtin_amdgcn_ballot_w32(condition); }
#endif

DEVICE_FUNCTION u32 Thread() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE_FUNCTION u32 BlockX() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE_FUNCTION u32 BlockY() { return __builtin_amdgcn_workgroup_id_y(); }

DEVICE_FUNCTION void SyncBlock() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE_FUNCTION u32 FromLaneAt(u32 distance, u32 value) {
  return __builtin_amdgcn_ds_bpermute((Thread() % kWaveSize ^ distance) * 4, value);
}

DEVICE_FUNCTION void AtomicOr(u32& word, u32 bits) {
  __atomic_fetch_or(&word, bits, __ATOMIC_RELAXED);
}

DEVICE_FUNCTION void AtomicAdd(i32& counter, i32 amount) {
  __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

DEVICE_FUNCTION u32 FetchAdd(u32& counter, u32 amount) {
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

DEVICE_FUNCTION int CountBits(u32 bits) { return __builtin_popcount(bits); }
DEVICE_FUNCTION int LowestBit(u32 bits) { return __builtin_ctz(bits); }

DEVICE_FUNCTION float WidenF16(u16 code) { return __builtin_bit_cast(_Float16, code); }

#endif

// Dependent launch. Until it has waited, a kernel may only prefetch: L2 is coherent, so a later
// write replaces what that brought in.
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 900

DEVICE_FUNCTION void PdlLaunchDependents() { asm volatile("griddepcontrol.launch_dependents;"); }

DEVICE_FUNCTION void PdlWait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

DEVICE_FUNCTION void Prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

#else

DEVICE_FUNCTION void PdlLaunchDependents() {}
DEVICE_FUNCTION void PdlWait() {}
DEVICE_FUNCTION void Prefetch(const void* /*address*/) {}

#endif

DEVICE_FUNCTION float FromLaneAt(u32 distance, float value) {
  return FloatOfBits(FromLaneAt(distance, BitsOfFloat(value)));
}

DEVICE_FUNCTION u64 FromLaneAt(u32 distance, u64 value) {
  return u64{FromLaneAt(distance, static_cast<u32>(value >> 32))} << 32 |
         FromLaneAt(distance, static_cast<u32>(value));
}

// Joins the values of each run of so many lanes, in a fixed order. All of them get the result.
template <typename Value, typename Join>
DEVICE_FUNCTION Value OverLanes(Value value, u32 lanes, Join join) {
  for (u32 distance = 1; distance < lanes; distance *= 2)
    value = join(value, FromLaneAt(distance, value));
  return value;
}

// Joins the values of the block's `threads`, which all call it, in a fixed order. `of_waves` is
// shared memory for one value of each wave.
template <typename Value, typename Join>
DEVICE_FUNCTION Value OverBlock(Value value, u32 threads, u32* of_waves, Join join) {
  Value* const values = reinterpret_cast<Value*>(of_waves);
  value = OverLanes(value, kWaveSize, join);
  if (Thread() % kWaveSize == 0) values[Thread() / kWaveSize] = value;
  SyncBlock();
  value = values[0];
  for (u32 wave = 1; wave < threads / kWaveSize; ++wave) value = join(value, values[wave]);
  return value;
}

// Launch.shared_bytes of them, with no known contents.
DEVICE_FUNCTION u32* SharedWords() {
  extern PORTABLE_SHARED u32 shared_words[];
  return shared_words;
}

template <typename Value>
DEVICE_FUNCTION Value Least(Value a, Value b) {
  return a < b ? a : b;
}

template <typename Value>
DEVICE_FUNCTION Value Most(Value a, Value b) {
  return a < b ? b : a;
}

}  // namespace portable
