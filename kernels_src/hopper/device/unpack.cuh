// Turns MX elements into pairs of bf16, exactly, in about five instructions a pair.
//
// A code's fields are moved to the low ends of a bf16's. That bf16 is the element times a small
// power of two, also if it is subnormal, and one multiplication undoes this and applies the scale.
#pragma once

#include "kernels_src/common/mx.cuh"

// Neighbouring elements that are unpacked together. They share a scale.
constexpr int kGroupElements = 16;
constexpr int kGroupPairs = kGroupElements / 2;
using Pairs = u32[kGroupPairs];

template <int kType>
class Unpacker {
 public:
  static constexpr int kBits = Mx<kType>::kBits;
  static constexpr int kGroupWords = kGroupElements * kBits / 32;

  // Which of a group's elements is in a half of a pair: those that are cheapest to bring together.
  static constexpr int ElementAt(int pair, int half) {
    return kBits == 4 ? pair / 4 * 8 + pair % 4 + half * 4 : pair + half * 8;
  }

  // Times FirstFactor and then SecondFactor, these are the scaled elements.
  static DEVICE_FUNCTION void Spread(const u32* words, Pairs& pairs) {
    if constexpr (kBits == 4) {
#pragma unroll
      for (int i = 0; i < kGroupPairs; ++i) pairs[i] = Placed(words[i / 4], i % 4 * 4);
    } else {
      // Window i has bytes i and i + 1 of the first eight codes, and the same of the last eight.
      u32 windows[5];
      windows[0] = __byte_perm(words[0], words[1], 0x7610);
      windows[2] = __byte_perm(words[0], words[2], 0x5432);
      windows[4] = __byte_perm(words[1], words[2], 0x7610);
      windows[1] = __byte_perm(windows[0], windows[2], 0x6341);
      windows[3] = __byte_perm(windows[2], windows[4], 0x6341);
#pragma unroll
      for (int i = 0; i < kGroupPairs; ++i) {
        const int window = i == kGroupPairs - 1 ? 4 : i * kBits / 8;
        pairs[i] = Placed(windows[window], i * kBits - window * 8);
      }
    }
  }

  // The first factor holds the scales up to this one, which are all that weights have in practice.
  static constexpr u32 kLargestInOneFactor = 127 + (kType == kMxfp6E3m2 ? 3 : 1);

  static DEVICE_FUNCTION u32 FirstFactor(u32 scale) {
    return WithExponent((scale < kLargestInOneFactor ? scale : kLargestInOneFactor) + 254 -
                        kLargestInOneFactor);
  }

  static DEVICE_FUNCTION u32 SecondFactor(u32 scale) {
    if (scale == Number<kE8m0>::kNan) return 0x7FFF7FFF;
    return WithExponent(127 + (scale > kLargestInOneFactor ? scale - kLargestInOneFactor : 0));
  }

 private:
  static constexpr u32 kBothHalves = 0x10001;
  static constexpr int kLowestBit = Mx<kType>::Finite::kDroppedBits - 16;  // Of a code in a bf16.

  static DEVICE_FUNCTION u32 WithExponent(u32 field) { return field * (kBothHalves << 7); }

  // Of the codes that begin at bit `offset` of each half.
  static DEVICE_FUNCTION u32 Placed(u32 halves, int offset) {
    constexpr u32 kMagnitudes = ((Mx<kType>::kSign - 1) << kLowestBit) * kBothHalves;
    const u32 magnitudes =
        offset > kLowestBit ? halves >> (offset - kLowestBit) : halves << (kLowestBit - offset);
    return (magnitudes & kMagnitudes) | (halves << (16 - kBits - offset) & 0x8000 * kBothHalves);
  }
};

// A step of the kernel that keeps its weights packed. Each of the four lanes that share a row takes
// four neighbouring groups of it, and hands wgmma their pairs as they come. The tokens are laid out
// to match: in a box for each of those four groups, pair p of lane t is word 4p + t of a row.
constexpr int kLaneGroups = 4;
constexpr int kRowLanes = 4;
constexpr int kPackedStepElements = kRowLanes * kLaneGroups * kGroupElements;

// Where the tokens' pair of the row's group `group` goes.
struct PairPlace {
  u32 box;
  u32 word;

  DEVICE_FUNCTION PairPlace(u32 group, int pair)
      : box(group / (kRowLanes * kLaneGroups) * kLaneGroups + group % kLaneGroups),
        word(pair * kRowLanes + group / kLaneGroups % kRowLanes) {}
};
