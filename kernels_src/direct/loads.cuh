// Loads of 16 bytes from global memory into registers. They are issued in the order written.
#pragma once

#include "kernels_src/common/numbers.cuh"

DEVICE_FUNCTION void LoadGlobal(const u8* address, u32 (&words)[4]) {
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
}

// For what is read once: it passes L1 by, and is the first to leave L2.
DEVICE_FUNCTION void LoadGlobalOnce(const u8* address, u32 (&words)[4]) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address), "l"(policy));
}
