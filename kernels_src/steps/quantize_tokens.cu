// Rounds tokens of TYPE to the 8-bit type of prepacked weights, and packs them in the same order,
// so that the tensor cores can take both as they lie. The tokens' rows are aligned, and hold whole
// vectors.
//
// With block scales, eight threads share a step of a token. Otherwise a CTA takes a whole token,
// and further CTAs copy the weights' scales into an f32 for each row.
#include "kernels_src/device/prepacked.cuh"
#include "kernels_src/device/wave_vector.cuh"
#include "kernels_src/steps/params.cuh"

using namespace gemmtune::steps;
using namespace portable;

constexpr float kLargestCode = ELEMENT_TYPE == kInt8 ? 127 : 448;

// A thread's neighbouring elements of a token. Those past its end are zeros.
class Run {
 public:
  DEVICE_FUNCTION Run(const u8* token, u32 first, u32 k) : first_(first) {
#pragma unroll
    for (u32 i = 0; i < 2; ++i) {
      if (first + 8 * i < k) halves_[i] = Half::Load(token + (first / 8 + i) * sizeof(Half));
    }
  }

  // Returns the bits of the largest magnitude. As bits, a NaN is the largest, and so reaches the
  // result. The least keeps the scale's inverse finite.
  DEVICE_FUNCTION u32 Largest() const {
    u32 largest = BitsOfFloat(0x1p-100F);
#pragma unroll
    for (int i = 0; i < kQuantizedElements; ++i) {
      largest = Most(largest, BitsOfFloat(halves_[i / 8][i % 8]) & ~kFloatSign);
    }
    return largest;
  }

  // Each of four neighbouring threads has one word for each lane of the packing, and they trade
  // until each has all of one lane's. The whole wave calls it.
  DEVICE_FUNCTION void Store(u8* row, u32 largest, bool wanted) const {
    const float factor = kLargestCode / FloatOfBits(largest);
    Vector<kF32, 4> packed;
#pragma unroll
    for (int t = 0; t < 4; ++t) {
      packed.words[t] = Codes(halves_[0][2 * t] * factor, halves_[1][2 * t] * factor) |
                        Codes(halves_[0][2 * t + 1] * factor, halves_[1][2 * t + 1] * factor) << 16;
    }
#pragma unroll
    for (u32 distance = 1; distance <= 2; distance *= 2) {
      const bool upper = (Thread() & distance) != 0;
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        if ((i & distance) != 0) continue;
        const u32 low = packed.words[i];
        const u32 high = packed.words[i | distance];
        const u32 received = FromLaneAt(distance, upper ? low : high);
        packed.words[i] = upper ? received : low;
        packed.words[i | distance] = upper ? high : received;
      }
    }
    if (wanted) *reinterpret_cast<decltype(packed)*>(row + first_) = packed;
  }

 private:
  using Half = Vector<TYPE, 8>;

  static DEVICE_FUNCTION u32 Codes(float first, float second) {
#ifdef __CUDACC_RTC__
    if constexpr (ELEMENT_TYPE == kE4m3) {
      u16 pair;
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
      return pair;
    }
#endif
    return Number<kElementType>::FromFloat(first) | u32{Number<kElementType>::FromFloat(second)}
                                                        << 8;
  }

  u32 first_;
  Half halves_[2] = {};
};

DEVICE_FUNCTION u32 LargestOfLanes(u32 largest, u32 lanes) {
  for (u32 distance = 1; distance < lanes; distance *= 2)
    largest = Most(largest, FromLaneAt(distance, largest));
  return largest;
}

DEVICE_FUNCTION void QuantizeSteps(const ConvertParams& params) {
  const PrepackedGemm& gemm = params.gemm;
  const u64 index = u64{BlockX()} * kConvertThreads + Thread();
  const i64 row = index / (gemm.padded_k / kQuantizedElements);
  const u32 first = index * kQuantizedElements - row * gemm.padded_k;
  const bool wanted = row < gemm.m;
  PdlWait();
  const Run run(params.tokens.Row(row), first, wanted ? gemm.k : 0);
  const u32 largest = LargestOfLanes(run.Largest(), kPackingStep / kQuantizedElements);
  run.Store(params.converted.Row(0, row), largest, wanted);
  if (wanted && first % kPackingStep == 0) {
    StoreNumber<kF32>(params.token_scales.Row(first / kPackingStep), row,
                      FloatOfBits(largest) / kLargestCode);
  }
}

// It reads the token twice, the second time from the cache.
DEVICE_FUNCTION void QuantizeRow(const ConvertParams& params, i64 row) {
  constexpr u32 kStride = kConvertThreads * kQuantizedElements;
  const PrepackedGemm& gemm = params.gemm;
  const u8* const token = params.tokens.Row(row);
  const u32 own = Thread() * kQuantizedElements;
  u32 largest = 0;
#pragma unroll 4
  for (u32 first = 0; first < gemm.k; first += kStride)
    largest = Most(largest, Run(token, first + own, gemm.k).Largest());
  largest = LargestOfLanes(largest, kWaveSize);
  if (Thread() % kWaveSize == 0) SharedWords()[Thread() / kWaveSize] = largest;
  SyncBlock();
  for (int wave = 0; wave < kConvertThreads / kWaveSize; ++wave)
    largest = Most(largest, SharedWords()[wave]);

  if (Thread() == 0)
    StoreNumber<kF32>(params.token_scales.data, row, FloatOfBits(largest) / kLargestCode);
  for (u32 first = 0; first < gemm.padded_k; first += kStride) {
    Run(token, first + own, gemm.k)
        .Store(params.converted.Row(0, row), largest, first + own < gemm.padded_k);
  }
}

DEVICE_FUNCTION void CopyWeightScale(const ConvertParams& params, i64 index) {
  const PrepackedGemm& gemm = params.gemm;
  const i64 group = index / gemm.n;
  if (group >= gemm.groups) return;
  const u32 row = index - group * gemm.n;
  const PrepackedMatrix weights{gemm.weights.Row(group, 0), gemm.sections};
  StoreNumber<kF32>(params.weight_scales.Row(group, 0), row, weights.RowFactor(row));
}

PORTABLE_KERNEL quantize_tokens(const ConvertParams params) {
  PdlLaunchDependents();
  if constexpr (kBlockScales) return QuantizeSteps(params);
  PdlWait();
  if (BlockX() < params.gemm.m) return QuantizeRow(params, BlockX());
  CopyWeightScale(params, (BlockX() - params.gemm.m) * kConvertThreads + Thread());
}
