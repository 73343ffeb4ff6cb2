// The activations, in fp32 and with no library. Each is within 1e-6 of the exact one, or of its
// size.
#pragma once

#include "kernels_src/device/numbers.cuh"

#ifdef __CUDACC_RTC__

DEVICE_FUNCTION float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE_FUNCTION float Reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE_FUNCTION float InverseRoot(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

#else

// It is Taylor's series around the nearest whole number.
DEVICE_FUNCTION float Exp2(float x) {
  if (!(x > -126)) return x == x ? 0 : x;
  if (x > 127) return FloatOfBits(kFloatInfinity);
  const i32 whole = static_cast<i32>(x + 127.5F) - 127;
  const float rest = (x - static_cast<float>(whole)) * 0.69314718F;
  float sum = 1;
  for (int term = 6; term > 0; --term) sum = 1 + sum * rest * (1.0F / static_cast<float>(term));
  return sum * FloatOfBits(static_cast<u32>(whole + 127) << 23);
}

DEVICE_FUNCTION float Reciprocal(float x) { return 1 / x; }
DEVICE_FUNCTION float InverseRoot(float x) { return 1 / __builtin_sqrtf(x); }

#endif

constexpr float kLog2E = 1.44269504F;

DEVICE_FUNCTION float Sigmoid(float x) { return Reciprocal(1 + Exp2(-kLog2E * x)); }

// The numbers of v1::Activation.
enum Activation { kNoActivation, kRelu, kSilu, kGelu, kGeluTanh, kSwigluClamped };

// Each activation is a specialization, so an unknown one does not compile. All keep a NaN.
template <int kActivation>
DEVICE_FUNCTION float Activated(float value) = delete;

template <>
DEVICE_FUNCTION float Activated<kNoActivation>(float value) {
  return value;
}

template <>
DEVICE_FUNCTION float Activated<kRelu>(float value) {
  return value < 0 ? 0 : value;
}

template <>
DEVICE_FUNCTION float Activated<kSilu>(float value) {
  return value * Sigmoid(value);
}

// The normal distribution's tail is by formula 26.2.17 of Abramowitz and Stegun.
template <>
DEVICE_FUNCTION float Activated<kGelu>(float value) {
  const float t = Reciprocal(1 + 0.2316419F * (value < 0 ? -value : value));
  const float series =
      0.31938153F +
      t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F)));
  const float tail = 0.39894228F * t * series * Exp2(-kLog2E / 2 * value * value);
  return value * (value < 0 ? tail : 1 - tail);
}

template <>
DEVICE_FUNCTION float Activated<kGeluTanh>(float value) {
  return value * Sigmoid(value * (1.59576912F + 0.0713548163F * value * value));
}

constexpr float kSwigluLimit = 7;

template <>
DEVICE_FUNCTION float Activated<kSwigluClamped>(float value) {
  const float gate = value > kSwigluLimit ? kSwigluLimit : value;
  return gate * Sigmoid(1.702F * gate);
}

template <int kActivation>
DEVICE_FUNCTION float Gated(float gate, float up) {
  if (kActivation == kSwigluClamped)
    up = (up > kSwigluLimit ? kSwigluLimit : up < -kSwigluLimit ? -kSwigluLimit : up) + 1;
  return Activated<kActivation>(gate) * up;
}
