// Dequantizes prepacked weights to rows of TYPE in the workspace, a wave to a row. Elements past
// the end of K become zeros. Each row keeps a scale for the GEMM's epilogue, and the tokens get
// ones.
#include "kernels_src/device/prepacked.cuh"
#include "kernels_src/device/wave_vector.cuh"
#include "kernels_src/steps/params.cuh"

using namespace gemmtune::steps;
using namespace portable;

// A thread takes this many neighbours along K: one pair from each of the packing's four lanes.
constexpr int kRun = 8;

// Returns a power of two. Divided by it, the row's largest block scale is from 16 to 32. No weight
// then overflows f16, and only those that are 2^18 times smaller lose precision.
DEVICE_FUNCTION float RangeFactor(const PrepackedMatrix& weights, u32 row, u32 k) {
  if (TYPE != kF16 || !kBlockScales) return 1;
  u32 exponent = BitsOfFloat(0x1p-100F);
  for (u32 first = Thread() % kWaveSize * kScaleGroup; first < k;
       first += kWaveSize * kScaleGroup) {
    exponent = Most(exponent, BitsOfFloat(weights.BlockScale(row, first)) & kFloatInfinity);
  }
  for (u32 distance = 1; distance < kWaveSize; distance *= 2) {
    exponent = Most(exponent, FromLaneAt(distance, exponent));
  }
  return FloatOfBits(exponent) / 16;
}

DEVICE_FUNCTION void DequantizeRun(const PrepackedMatrix& weights, u32 row, u32 k, float factor,
                                   float (&values)[kRun]) {
  constexpr int kBits = Elements::kBits;
  const u32 bit = PrepackedMatrix::PositionOf(k % kPackingStep) * kBits;
  const u32* const words =
      reinterpret_cast<const u32*>(weights.Codes(row)) + k / kPackingStep * 4 * kBits + bit / 32;
  const float zero = weights.ZeroPoint(row, k);
  const float scale = weights.BlockScale(row, k) * factor;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const u32 code = words[i / 2 * 4] >> bit % 32 >> i % 2 * 16 & ((1U << kBits) - 1);
    values[i] = (Elements::ToFloat(code) - zero) * scale;
  }
}

PORTABLE_KERNEL dequantize_prepacked(const ConvertParams params) {
  PdlLaunchDependents();
  const PrepackedGemm& gemm = params.gemm;
  const u64 thread = u64{BlockX()} * kConvertThreads + Thread();
  const i64 group = thread / kWaveSize / gemm.n;
  const u32 row = thread / kWaveSize - group * gemm.n;
  PdlWait();
  if (group >= gemm.groups) return;
  for (i64 token = thread; token < gemm.m; token += gemm.groups * gemm.n * kWaveSize) {
    StoreNumber<kF32>(params.token_scales.data, token, 1);
  }
  if (gemm.row_counts != nullptr && gemm.row_counts[group] <= 0) return;

  const PrepackedMatrix weights{gemm.weights.Row(group, 0), gemm.sections};
  const float range = RangeFactor(weights, row, gemm.k);
  if (Thread() % kWaveSize == 0) {
    StoreNumber<kF32>(params.weight_scales.Row(group, 0), row, weights.RowFactor(row) * range);
  }
  using Run = Vector<TYPE, kRun>;
  constexpr int kTogether = 4;  // Their loads are in flight at once.
  const u32 end = gemm.padded_k;
  for (u32 first = Thread() % kWaveSize * kRun; first < end;
       first += kTogether * kWaveSize * kRun) {
    float values[kTogether][kRun];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      DequantizeRun(weights, row, Least(first + i * kWaveSize * kRun, end - kRun), 1 / range,
                    values[i]);
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const u32 k = first + i * kWaveSize * kRun;
      if (k >= end) break;
      if (k + kRun > gemm.k) {
#pragma unroll
        for (int j = 0; j < kRun; ++j) values[i][j] = k + j < gemm.k ? values[i][j] : 0;
      }
      reinterpret_cast<Run*>(params.converted.Row(group, row))[k / kRun] = Run::Of(values[i]);
    }
  }
}
