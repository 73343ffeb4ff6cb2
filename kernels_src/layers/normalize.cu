// The RMSNorm of tokens of TYPE. It works in fp32, and rounds once.
#include "kernels_src/device/activations.cuh"
#include "kernels_src/layers/block.cuh"

using namespace gemmtune::layers;

// A block takes a token. A thread holds its first runs and their weights in registers, so that the
// GEMM behind it usually waits for one trip to memory and not for two.
DEVICE_FUNCTION void Normalize(const NormalizeParams& p, const Place& place) {
  const u8* const token = p.tokens.Row(place.block);
  const u32 start = place.thread * kRunElements;
  const u32 stride = place.threads * kRunElements;
  Run runs[kHeldRuns];
  Run weights[kHeldRuns];
#pragma unroll
  for (int held = 0; held < kHeldRuns; ++held) {
    runs[held] = Run(token, start + held * stride, p.k);
    weights[held] = Run(p.weight, start + held * stride, p.k);
  }
  const auto for_each_run = [&](auto visit) {
#pragma unroll
    for (int held = 0; held < kHeldRuns; ++held) {
      if (start + held * stride < p.k) visit(start + held * stride, runs[held], weights[held]);
    }
    for (u32 first = start + kHeldRuns * stride; first < p.k; first += stride)
      visit(first, Run(token, first, p.k), Run(p.weight, first, p.k));
  };

  float squares = 0;
  for_each_run([&](u32 /*first*/, const Run& run, const Run& /*weight*/) {
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) squares += run[i] * run[i];
  });
  const float factor =
      InverseRoot(SumOfBlock(squares, place) / static_cast<float>(p.k) + FloatOfBits(p.eps));
  for_each_run([&](u32 first, const Run& run, const Run& weight) {
    float values[kRunElements];
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) values[i] = run[i] * factor * weight[i];
    Run(values).StoreInWorkspace(p.out.Row(place.block), first);
  });
}

LAYER_KERNEL(layer_normalize, NormalizeParams, Normalize, params.threads)
