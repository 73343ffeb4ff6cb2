// Names for the PTX instructions that need none of a product's settings.
#pragma once

#include "kernels_src/common/numbers.cuh"

// Dependent launch.

DEVICE_FUNCTION void WaitForKernelAhead() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

DEVICE_FUNCTION void LetNextKernelStart() { asm volatile("griddepcontrol.launch_dependents;"); }

// Into L2, where a later write would replace it.
DEVICE_FUNCTION void PrefetchSector(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// Multiplies pairs of bf16 by `factors`, half by half. It keeps subnormals.
template <int kCount>
DEVICE_FUNCTION void MultiplyPairs(u32 (&pairs)[kCount], u32 factors) {
#pragma unroll
  for (u32& pair : pairs) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
}
