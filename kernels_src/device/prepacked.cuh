// Reads a matrix of prepacked weights, one element at a time. docs/internals/packing.md has the
// layout.
#pragma once

#include "kernels_src/device/formats.cuh"
#include "kernels_src/device/sections.cuh"

using gemmtune::kPackingStep;

constexpr bool kBlockScales = SCALE_K != 0;
// These elements of a step share a scale.
constexpr int kScaleGroup = kBlockScales ? SCALE_K : kPackingStep;
constexpr int kScalesOfStep = kPackingStep / kScaleGroup;
// A 32-bit word of codes has this many pairs of neighbours along K.
constexpr int kPairsOfWord = 16 / Elements::kBits;
constexpr u32 kUsualZeroPoint = ELEMENT_TYPE == kInt4 ? 8 : 0;

struct PrepackedMatrix {
  const u8* data;
  const gemmtune::Sections<i64>& sections;

  // Returns where in its row the element k is stored.
  static DEVICE_FUNCTION u32 PositionOf(u32 k) {
    constexpr u32 kLaneElements = 8 * kPairsOfWord;
    const u32 word = k / kLaneElements % 4;
    return k / (4 * kLaneElements) * (4 * kLaneElements) + k % 8 / 2 * kLaneElements +
           (word * 2 + k % 2) * kPairsOfWord + k / 8 % kPairsOfWord;
  }

  DEVICE_FUNCTION const u8* Codes(u32 row) const { return data + row * sections.row_bytes; }

  // Returns the index of the element's scale, and of its zero point.
  DEVICE_FUNCTION i64 ScaleIndex(u32 row, u32 k) const {
    if (!kBlockScales) return row / SCALE_ROWS;
    return (k / kPackingStep * sections.scale_rows + row / SCALE_ROWS) * kScalesOfStep +
           k % kPackingStep / kScaleGroup;
  }

  DEVICE_FUNCTION u32 ZeroPoint(u32 row, u32 k) const {
    return ZERO_POINTS ? data[sections.zero_points + ScaleIndex(row, k)] : kUsualZeroPoint;
  }

  // A weight is the product of these three: its element, its block scale and its row's factor.
  DEVICE_FUNCTION float Element(u32 row, u32 k) const {
    return ElementAt(Codes(row), PositionOf(k)) - static_cast<float>(ZeroPoint(row, k));
  }

  DEVICE_FUNCTION float BlockScale(u32 row, u32 k) const {
    return kBlockScales ? Scale(row, k) : 1;
  }

  DEVICE_FUNCTION float RowFactor(u32 row) const {
    if (GLOBAL_SCALE) return LoadNumber<kF32>(data + sections.global_scale, 0);
    return kBlockScales ? 1 : Scale(row, 0);
  }

  // Returns the column of the tokens that the stored column k meets.
  DEVICE_FUNCTION u32 TokenColumn(u32 k) const {
    return sections.order == 0 ? k : reinterpret_cast<const u32*>(data + sections.order)[k];
  }

  DEVICE_FUNCTION float Scale(u32 row, u32 k) const {
    return LoadNumber<kScaleType>(data + sections.scales, ScaleIndex(row, k));
  }
};
