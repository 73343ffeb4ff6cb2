// The arithmetic of every GEMM's epilogue, in its one order: reduce, scale, add the bias, activate
// or gate, add the residual, convert. A kernel reduces, loads the factors and stores in the way
// that suits its accumulators. A Value is a float, or a vector of them along N.
#pragma once

#include "kernels_src/device/activations.cuh"

// A binary that writes split-K partials for the reduce step is compiled without the activation.
#ifndef ACTIVATION
#define ACTIVATION 0
#endif

// The scales distribute over a sum, so they alone may also be applied to split-K partials.
template <bool kScaled, typename Value>
DEVICE_FUNCTION Value Scaled(Value sum, float token_scale, const Value& weight_scale) {
  if constexpr (kScaled) sum = sum * token_scale * weight_scale;
  return sum;
}

// `total` is scaled, and complete along K. Every result passes through here, with a bias or
// without.
template <bool kBias = true, typename Value>
DEVICE_FUNCTION Value ResultOf(Value total, const Value& bias = Value{}) {
  if constexpr (kBias) total += bias;
  if constexpr (sizeof(Value) == sizeof(float)) {
    total = Activated<ACTIVATION>(total);
  } else if constexpr (ACTIVATION != 0) {
    for (u32 i = 0; i < sizeof(Value) / sizeof(float); ++i)
      total[i] = Activated<ACTIVATION>(total[i]);
  }
  return total;
}
