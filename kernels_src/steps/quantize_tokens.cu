// Rounds tokens of TYPE to the 8-bit type of prepacked weights, and packs them in the same order,
// so that the tensor cores can take both as they lie. The tokens' rows are aligned, and hold whole
// vectors.
//
// With block scales and no NORM, eight threads share a step of a token. Otherwise a CTA takes a
// whole token, and further CTAs copy the weights' row scales into an f32 for each row. With
// SCATTERS, a token is rounded once, and goes to the row of each of its picks.
#include "kernels_src/device/activations.cuh"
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

  // Returns the bits of the largest magnitude, as a float. As bits, a NaN is the largest, and so
  // reaches the result. The least keeps the scale's inverse finite. The elements are compared
  // before they are widened, which leaves few enough registers for an SM to be full of threads.
  DEVICE_FUNCTION u32 Largest() const {
    u32 largest = 0;  // A shift drops the sign, and puts the magnitude into the top 15 bits.
#pragma unroll
    for (int i = 0; i < kQuantizedElements / 2; ++i) {
      const u32 pair = halves_[i / 4].words[i % 4];
      largest = Most(largest, Most(pair << 1, pair << 17));
    }
    const Vector<TYPE, 2> magnitude = {{largest >> 17}};
    return Most(BitsOfFloat(magnitude[0]), BitsOfFloat(0x1p-100F));
  }

  DEVICE_FUNCTION float Squares() const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kQuantizedElements; ++i)
      sum += halves_[i / 8][i % 8] * halves_[i / 8][i % 8];
    return sum;
  }

  // It rounds to TYPE, as a launch of its own would. `weights` is aligned only to its elements.
  DEVICE_FUNCTION void Normalize(float factor, const u16* weights, u32 k) {
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      const u32 first = first_ + 8 * half;
      Half own = {};
      if (first + 8 <= k && reinterpret_cast<u64>(weights) % sizeof(Half) == 0) {
        own = Half::Load(weights + first);
      } else {
#pragma unroll
        for (u32 i = 0; i < 8; ++i)
          own.words[i / 2] |= (first + i < k ? u32{weights[first + i]} : 0) << i % 2 * 16;
      }
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = halves_[half][i] * factor * own[i];
      halves_[half] = Half::Of(values);
    }
  }

  // Each of four neighbouring threads has one word for each lane of the packing, and they trade
  // until each has all of one lane's. The whole wave calls it.
  DEVICE_FUNCTION Vector<kF32, 4> Packed(u32 largest) const {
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
    return packed;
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

// Stores a run whose scale is for `largest`. The whole wave calls it.
DEVICE_FUNCTION void Store(const QuantizeParams& params, i64 token, u32 first, const Run& run,
                           u32 largest) {
  const ConvertParams& convert = params.convert;
  const Vector<kF32, 4> packed = run.Packed(largest);
  if (token >= convert.gemm.m || first >= convert.gemm.padded_k) return;
  const bool has_scale = kBlockScales ? first % kPackingStep == 0 : first == 0;
  const float scale = FloatOfBits(largest) / kLargestCode;
#pragma unroll 4
  for (int pick = 0; pick < (SCATTERS ? params.top_k : 1); ++pick) {
    const i64 row = SCATTERS ? params.places[token * params.top_k + pick] : token;
    if (row < 0) continue;
    *reinterpret_cast<Vector<kF32, 4>*>(convert.converted.Row(0, row) + first) = packed;
    if (has_scale) StoreNumber<kF32>(convert.token_scales.Row(first / kPackingStep), row, scale);
  }
}

DEVICE_FUNCTION u32 LargestOfStep(const Run& run) {
  return OverLanes(run.Largest(), kPackingStep / kQuantizedElements, Most<u32>);
}

DEVICE_FUNCTION void QuantizeSteps(const QuantizeParams& params) {
  const PrepackedGemm& gemm = params.convert.gemm;
  const u64 index = u64{BlockX()} * kConvertThreads + Thread();
  const i64 token = index / (gemm.padded_k / kQuantizedElements);
  const u32 first = index * kQuantizedElements - token * gemm.padded_k;
  PdlWait();
  const Run run(params.convert.tokens.Row(token), first, token < gemm.m ? gemm.k : 0);
  Store(params, token, first, run, LargestOfStep(run));
}

// It reads the token up to three times, all but the first from the cache.
DEVICE_FUNCTION void QuantizeRow(const QuantizeParams& params, i64 token) {
  constexpr u32 kStride = kConvertThreads * kQuantizedElements;
  const PrepackedGemm& gemm = params.convert.gemm;
  const u8* const elements = params.convert.tokens.Row(token);
  const u32 own = Thread() * kQuantizedElements;

  float factor = 1;
  if constexpr (NORM) {
    if (own < gemm.k) Prefetch(params.norm + own);
    float squares = 0;
#pragma unroll 4
    for (u32 first = 0; first < gemm.k; first += kStride)
      squares += Run(elements, first + own, gemm.k).Squares();
    squares =
        OverBlock(squares, kConvertThreads, SharedWords(), [](float a, float b) { return a + b; });
    factor = InverseRoot(squares / static_cast<float>(gemm.k) + FloatOfBits(params.eps));
  }
  const auto run_from = [&](u32 first) {
    Run run(elements, first, gemm.k);
    if constexpr (NORM) run.Normalize(factor, params.norm, gemm.k);
    return run;
  };

  u32 largest = 0;
  if constexpr (!kBlockScales) {
#pragma unroll 4
    for (u32 first = 0; first < gemm.k; first += kStride)
      largest = Most(largest, run_from(first + own).Largest());
    // Other waves may still be reading the sums of the squares.
    largest =
        OverBlock(largest, kConvertThreads, SharedWords() + kConvertThreads / kWaveSize, Most<u32>);
  }
  for (u32 first = 0; first < gemm.padded_k; first += kStride) {
    const Run run = run_from(first + own);
    Store(params, token, first + own, run, kBlockScales ? LargestOfStep(run) : largest);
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

PORTABLE_KERNEL quantize_tokens(const QuantizeParams params) {
  PdlLaunchDependents();
  if constexpr (kBlockScales && !NORM) return QuantizeSteps(params);
  PdlWait();
  const i64 tokens = params.convert.gemm.m;
  if (BlockX() < tokens) return QuantizeRow(params, BlockX());
  CopyWeightScale(params.convert, (BlockX() - tokens) * kConvertThreads + Thread());
}
