// The bias, activation or gate, and residual that a GEMM has left out, for rows of TYPE. It works
// in fp32, and rounds once.
#include "kernels_src/device/activations.cuh"
#include "kernels_src/layers/block.cuh"

using namespace gemmtune::layers;

struct alignas(16) FloatRun {
  float values[kRunElements];
};

DEVICE_FUNCTION FloatRun FirstRunOf(const FinishParams& p, i64 row, u32 first) {
  if (p.first_is_f32)
    return reinterpret_cast<const FloatRun*>(p.first.Row(row))[first / kRunElements];
  const Run run = Run::InWorkspace(p.first.Row(row), first);
  FloatRun wide;
#pragma unroll
  for (int i = 0; i < kRunElements; ++i) wide.values[i] = run[i];
  return wide;
}

DEVICE_FUNCTION void Finish(const FinishParams& p, const Place& place) {
  ForEachRun(p.rows, p.columns, place, [&](i64 row, u32 first) {
    const FloatRun left = FirstRunOf(p, row, first);
    const Run right(p.second.Row(row), first, p.second.data == nullptr ? 0 : p.columns);
    // A row that no pick has holds anything.
    const u32 named = p.first_bias == nullptr || p.row_experts == nullptr ? 0 : p.row_experts[row];
    const u32 expert = named < p.experts ? named : 0;
    const Run left_bias = BiasOf(p.first_bias, expert, first, p.columns);
    const Run right_bias = BiasOf(p.second_bias, expert, first, p.columns);
    float values[kRunElements];
#pragma unroll
    for (int i = 0; i < kRunElements; ++i) {
      const float sum = left.values[i] + left_bias[i];
      values[i] = p.gated ? Gated<ACTIVATION>(sum, right[i] + right_bias[i])
                          : Activated<ACTIVATION>(sum) + right[i];
    }
    Run(values).Store(p.out.Row(row), first, p.columns);
  });
}

LAYER_KERNEL(layer_finish, FinishParams, Finish, kBlockThreads)
