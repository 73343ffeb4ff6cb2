// Dequantizes prepacked weights in registers, into the rows of mma.sync or wgmma, for tokens of
// TYPE.
//
// With SCALES_SUMS the tensor cores get the bare elements, and each block scale multiplies its
// partial sum in fp32. Otherwise it multiplies the elements. ScalesSums chooses, and keeps either
// within range.
#pragma once

#include "kernels_src/device/code_pairs.cuh"
#include "kernels_src/device/prepacked.cuh"
#include "kernels_src/device/wave.cuh"

constexpr bool kScalesSums = SCALES_SUMS;
constexpr int kStepMmas = kPackingStep / 16;
constexpr int kGroupMmas = kScaleGroup / 16;
// One row has this many bytes in each step.
constexpr int kStepCodeBytes = kPackingStep * Elements::kBits / 8;
constexpr int kStepScaleBytes = kBlockScales ? kScalesOfStep * sizeof(Storage<kScaleType>) : 0;
constexpr int kStepZeroBytes = kBlockScales && ZERO_POINTS ? kScalesOfStep : 0;

using WeightPairs = CodePairs<ELEMENT_TYPE, TYPE>;

// Each type of scale that may multiply the elements is a specialization. Both halves of its Factor
// are the scale times 2^kExponent. That undoes as much of WeightPairs::kExponent as the type has
// room for.
template <int kScale>
struct ScalePairs;

template <>
struct ScalePairs<kBf16> {
  static constexpr int kExponent = 0;

  static DEVICE_FUNCTION u32 Factor(const u32* words, int group) {
    return HalfTwice(words[group / 2], group % 2);
  }
};

// Scales reach 2^32.
template <>
struct ScalePairs<kE8m0> {
  static constexpr int kExponent = 94;

  static DEVICE_FUNCTION u32 Factor(const u32* words, int group) {
    const u32 two = __byte_perm(words[0], 0, 0x4140 + group / 2 * 0x202);
    return HalfTwice(two * (1 << 7) + Twice(kExponent << 7), group % 2);
  }
};

// Two scales share one conversion.
template <>
struct ScalePairs<kE4m3Fn> {
  using Scales = CodePairs<kE4m3, TYPE>;
  static constexpr int kExponent = Scales::kBias - 8;

  static DEVICE_FUNCTION u32 Factor(const u32* words, int group) {
    const u32 two = Scales::Product(Scales::Pair(words[group / 4], group % 2),
                                    Scales::PowerOfTwo(kExponent - Scales::kExponent));
    return HalfTwice(two, group % 4 / 2);
  }
};

// A lane's share of one step of one row of weights.
class LaneRow {
 public:
  // The sums that the pairs give are still to be multiplied by this, and by the row's factor.
  static DEVICE_FUNCTION float Correction() { return FloatOfBits((127 - Exponent()) << 23); }

  // Only a zero point that serves the whole row is read here.
  DEVICE_FUNCTION void Start(const PrepackedMatrix& weights, u32 row) {
    zero_points_ = kBlockScales ? 0 : weights.ZeroPoint(row, 0);
  }

  // Loads from shared memory. `codes(i)` is where the lane's 16 of the step's ith 64 bytes are.
  template <typename Address>
  DEVICE_FUNCTION void Load(Address codes, u32 scales, u32 zero_points) {
#pragma unroll
    for (int i = 0; i < kStepCodeBytes / 64; ++i) LoadShared(codes(i), codes_[i]);
#pragma unroll
    for (int i = 0; 4 * i < kStepScaleBytes; ++i)
      scales_[i] = LoadShared<kScaleWordBytes>(scales + 4 * i);
    if constexpr (kStepZeroBytes != 0) zero_points_ = LoadShared<kStepZeroBytes>(zero_points);
  }

  // Returns the lane's two of the step's elements from 8 · index on.
  template <bool kScalesPairs = kBlockScales && !kScalesSums>
  DEVICE_FUNCTION u32 Pair(int index) const {
    const int word = index / kPairsOfWord;
    const int group = index * 8 / kScaleGroup;
    const u32 zeros =
        ZERO_POINTS ? __byte_perm(zero_points_, 0, 0x4040 + 0x101 * group) : Twice(kUsualZeroPoint);
    const u32 pair = WeightPairs::Pair(codes_[word / 4][word % 4], index % kPairsOfWord, zeros);
    if constexpr (kScalesPairs) {
      return WeightPairs::Product(
          pair, ScalePairs < kScalesPairs ? kScaleType : 0 > ::Factor(scales_, group));
    } else {
      return pair;
    }
  }

  DEVICE_FUNCTION float Scale(int group) const {
    constexpr int kBits = 8 * sizeof(Storage<kScaleType>);
    const u32 bits = scales_[group * kBits / 32] >> group * kBits % 32;
    if (kScaleType == kF16) return portable::WidenF16(static_cast<u16>(bits));
    if (kScaleType == kE8m0) return FloatOfBits((bits & 0xFF) << 23);
    return FloatOfBits(bits << (32 - kBits));
  }

 private:
  template <bool kScalesPairs = kBlockScales && !kScalesSums>
  static DEVICE_FUNCTION constexpr int Exponent() {
    if constexpr (kScalesPairs) {
      return WeightPairs::kExponent + ScalePairs < kScalesPairs ? kScaleType : 0 > ::kExponent;
    } else {
      return WeightPairs::kExponent;
    }
  }

  static constexpr int kScaleWordBytes =
      kStepScaleBytes == 1 || kStepScaleBytes == 2 ? kStepScaleBytes : 4;

  u32 codes_[kStepCodeBytes / 64][4];
  u32 scales_[2];
  u32 zero_points_;
};

// A lane's share of one step of 16 rows: of the row lane / 4, and of the one eight further on.
struct LaneTile {
  LaneRow rows[2];

  // Dequantizes the elements from 16 · mma on.
  DEVICE_FUNCTION void Dequantize(int mma, u32 (&fragment)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) fragment[i] = rows[i % 2].Pair(2 * mma + i / 2);
  }
};
