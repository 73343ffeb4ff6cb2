// Names for the PTX instructions that every NVIDIA GPU from sm_80 on has, and that need none of a
// kernel's settings. Addresses in shared memory are 32 bits.
#pragma once

#include "kernels_src/device/numbers.cuh"

constexpr int kWarpThreads = 32;
constexpr u32 kAllLanes = 0xFFFFFFFF;

DEVICE_FUNCTION int Lane() { return threadIdx.x % kWarpThreads; }

// The shuffle tells the compiler that a whole warp agrees.
DEVICE_FUNCTION int Warp() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpThreads, 0); }

// The same value, but one that the assembler keeps in a register of the lane. It would rather work
// out an address again in every turn of a loop, even where issuing instructions sets the pace.
DEVICE_FUNCTION u32 Kept(u32 value) { return __shfl_sync(kAllLanes, value, Lane()); }

// The bits of `ones` where `mask` is set, and of `zeros` elsewhere. The compiler would take this
// one instruction apart, to merge it with the masks that follow.
DEVICE_FUNCTION u32 SelectBits(u32 mask, u32 ones, u32 zeros) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(mask), "r"(ones), "r"(zeros));
  return bits;
}

// These wrap programmatic dependent launch (PDL). Before sm_90 there is none, and the previous
// kernel has already finished.

DEVICE_FUNCTION void PdlWait() {
  if constexpr (__CUDA_ARCH__ >= 900) asm volatile("griddepcontrol.wait;" ::: "memory");
}

DEVICE_FUNCTION void PdlLaunchDependents() {
  if constexpr (__CUDA_ARCH__ >= 900) asm volatile("griddepcontrol.launch_dependents;");
}

// Prefetches into L2, where a later write would replace the sector.
DEVICE_FUNCTION void PrefetchSector(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// Loads of 16 bytes from global memory into registers. They are issued in the order written.

DEVICE_FUNCTION void LoadGlobal(const u8* address, u32 (&words)[4]) {
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
}

// Returns the cache policy for data that is to be the first to leave L2.
DEVICE_FUNCTION u64 EvictFirst() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// Loads data that is read once: it bypasses L1, and is the first to leave L2.
DEVICE_FUNCTION void LoadGlobalOnce(const u8* address, u32 (&words)[4]) {
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address), "l"(EvictFirst()));
}

// Copies from global to shared memory, which run behind the thread's back.

// Copies `valid` bytes, and fills the rest of kBytes with zeros. kBytes is 4, 8 or 16, and both
// addresses are aligned to it.
template <int kBytes>
DEVICE_FUNCTION void CopyAsync(u32 target, const void* source, int valid) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
                 "l"(source), "r"(valid)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(target), "l"(source),
                 "r"(valid), "n"(kBytes)
                 : "memory");
  }
}

// Copies 16 bytes that are read once, and are therefore the first to leave L2. `target` must be a
// lane's own value plus a constant. If it has a term that the whole warp shares, ptxas 13 folds
// that into the copy in place of the cache policy, which makes an illegal instruction.
DEVICE_FUNCTION void CopyAsyncOnce(u32 target, const void* source) {
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
      "l"(source), "l"(EvictFirst())
      : "memory");
}

// Makes a group of this thread's copies since the last group. It may be empty.
DEVICE_FUNCTION void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until all but this thread's last kPending groups have landed.
template <int kPending>
DEVICE_FUNCTION void AwaitCopyGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

DEVICE_FUNCTION void AwaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Ordinary accesses to shared memory.

// Returns the address of the launch's dynamic shared memory.
DEVICE_FUNCTION u32 SharedBase() {
  extern __shared__ __align__(1024) u8 shared[];
  return static_cast<u32>(__cvta_generic_to_shared(shared));
}

DEVICE_FUNCTION void StoreShared(u32 address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

DEVICE_FUNCTION void StoreShared(u32 address, const float (&values)[4]) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(values[0]),
               "f"(values[1]), "f"(values[2]), "f"(values[3])
               : "memory");
}

DEVICE_FUNCTION void StoreShared(u32 address, const u32 (&words)[4]) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// Fewer than four bytes come with zeros above them.
template <int kBytes = 4>
DEVICE_FUNCTION u32 LoadShared(u32 address) {
  u32 word;
  if constexpr (kBytes == 1) {
    asm volatile("ld.shared.u8 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  } else if constexpr (kBytes == 2) {
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  } else {
    static_assert(kBytes == 4);
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  }
  return word;
}

DEVICE_FUNCTION void LoadShared(u32 address, u32 (&words)[4]) {
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

// Matrices of 8×8 16-bit elements, of which lane l holds row l / 4, columns 2 · (l % 4) and the
// next.

// Lane l gives the address of row l % 8 of matrix l / 8. With kTransposed those are its columns.
template <bool kTransposed = false>
DEVICE_FUNCTION void LoadMatrices(u32 row_address, u32 (&matrices)[4]) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(row_address)
                 : "memory");
  }
}

// The addresses of lanes 16 to 31 are not used.
template <bool kTransposed = false>
DEVICE_FUNCTION void LoadMatrices(u32 row_address, u32 (&matrices)[2]) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(matrices[0]), "=r"(matrices[1])
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(matrices[0]), "=r"(matrices[1])
                 : "r"(row_address)
                 : "memory");
  }
}

DEVICE_FUNCTION u32 Transposed(u32 matrix) {
  u32 result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
  return result;
}

// Widens the first or the second half of four E4M3 codes to a pair of f16, which is exact.
DEVICE_FUNCTION u32 WidenedPair(u32 codes, int half) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(codes >> 16 * half)));
  return pair;
}

// A warp's mma.sync: adds to 16×8 accumulators the products of 16 rows and 8 columns, each 32 bytes
// of kType along K. E4M3 needs sm_89. With g = lane / 4 and t = lane % 4:
//
//   rows[i]     row g + 8 · (i % 2), the four bytes from 4 · t + 16 · (i / 2) on
//   columns[i]  column g, the four bytes from 4 · t + 16 · i on
//   sums[i]     row g + 8 · (i / 2), column 2 · t + i % 2
template <int kType>
DEVICE_FUNCTION void MultiplyAdd(float (&sums)[4], const u32 (&rows)[4], const u32 (&columns)[2]) {
#define MMA_SYNC(shape, types)                                                            \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." types                            \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])               \
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(columns[0]), \
                 "r"(columns[1]))
  if constexpr (kType == kBf16) {
    MMA_SYNC("m16n8k16", "bf16.bf16");
  } else if constexpr (kType == kF16) {
    MMA_SYNC("m16n8k16", "f16.f16");
  } else if constexpr (__CUDA_ARCH__ < 900 || __CUDA_ARCH__ >= 1200) {
    static_assert(kType == kE4m3);
    MMA_SYNC("m16n8k32", "e4m3.e4m3");
  } else {
    // See NvidiaArch::widens_fp8. The assembler's own widening spills in large tiles.
    static_assert(kType == kE4m3);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      MultiplyAdd<kF16>(sums,
                        {WidenedPair(rows[2 * i], 0), WidenedPair(rows[2 * i + 1], 0),
                         WidenedPair(rows[2 * i], 1), WidenedPair(rows[2 * i + 1], 1)},
                        {WidenedPair(columns[i], 0), WidenedPair(columns[i], 1)});
    }
  }
#undef MMA_SYNC
}

// Pairs of 16-bit numbers, the first in the low half.

// Returns one half of `pair` in both halves. An instruction on pairs can read it so at no cost.
DEVICE_FUNCTION u32 HalfTwice(u32 pair, int half) {
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[half]));
  return pair;
}

// Returns a · b + c, half by half. It keeps subnormals.
template <int kType>
DEVICE_FUNCTION u32 FusedPair(u32 a, u32 b, u32 c) {
  u32 pair;
  if constexpr (kType == kBf16) {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  } else {
    static_assert(kType == kF16);
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  }
  return pair;
}

// Multiplies pairs of bf16 by `factors`, half by half. It keeps subnormals.
template <int kCount>
DEVICE_FUNCTION void MultiplyPairs(u32 (&pairs)[kCount], u32 factors) {
#pragma unroll
  for (u32& pair : pairs) {
    if constexpr (__CUDA_ARCH__ >= 900) {
      asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
    } else {  // Adding a negative zero changes nothing.
      pair = FusedPair<kBf16>(pair, factors, 0x80008000);
    }
  }
}
