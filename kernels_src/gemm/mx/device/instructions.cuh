// Names for the PTX instructions that only the MX families use.
#pragma once

#include "kernels_src/device/ptx.cuh"

// Works like a CopyAsync of all the bytes or of none, which takes fewer instructions.
template <int kBytes>
DEVICE_FUNCTION void CopyOrZero(u32 target, const void* source, bool copy) {
#define COPY_OR_ZERO(cache)                                                     \
  asm volatile("{ .reg .pred zero; setp.eq.u32 zero, %2, 0; cp.async." cache    \
               ".shared.global.L2::128B [%0], [%1], %3, zero; }" ::"r"(target), \
               "l"(source), "r"(u32{copy}), "n"(kBytes)                         \
               : "memory")
  if constexpr (kBytes == 16) {
    COPY_OR_ZERO("cg");
  } else {
    COPY_OR_ZERO("ca");
  }
#undef COPY_OR_ZERO
}

// Works like CopyAsync, and L2 fetches the whole line, which later steps need.
template <int kBytes>
DEVICE_FUNCTION void CopyStartOfWord(u32 target, const void* source, int valid) {
  asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %3, %2;" ::"r"(target), "l"(source),
               "r"(valid), "n"(kBytes)
               : "memory");
}

// Brings the 16-byte pieces among these bytes into L2, where a later write would replace them.
// Before sm_90 no kernel starts early enough to need it.
DEVICE_FUNCTION void PrefetchBytes(const u8* start, u32 bytes) {
  if constexpr (__CUDA_ARCH__ >= 900) {
    const u32 skipped = -reinterpret_cast<u64>(start) % 16;
    if (bytes < skipped + 16) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start + skipped),
                 "r"((bytes - skipped) / 16 * 16));
  }
}

DEVICE_FUNCTION void StoreSharedByte(u32 address, u32 value) {
  asm volatile("st.shared.u8 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

// Uses the widest loads that divide the words. `address` must be aligned to such a load.
template <int kWords>
DEVICE_FUNCTION void LoadSharedWords(u32 address, u32 (&words)[kWords]) {
  constexpr int kLoadWords = kWords % 4 == 0 ? 4 : 2;
#pragma unroll
  for (int i = 0; i < kWords; i += kLoadWords) {
    if constexpr (kLoadWords == 4) {
      LoadShared(address + i * 4, reinterpret_cast<u32(&)[4]>(words[i]));
    } else {
      asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];"
                   : "=r"(words[i]), "=r"(words[i + 1])
                   : "r"(address + i * 4)
                   : "memory");
    }
  }
}
