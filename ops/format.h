// How a GEMM's operand is stored.
#pragma once

#include <array>
#include <string_view>

#include "gemmtune/v1/problem.pb.h"

namespace gemmtune {

struct TypeTraits {
  v1::DataType type = v1::DATA_TYPE_UNSPECIFIED;
  int bits = 0;
  // If it is not zero, the type is a set of finite codes whose root mean square is near 2 to this
  // power. Test inputs then use all of them, and their scales undo that size.
  int log2_rms = 0;
};

inline constexpr auto kTypeTraits = std::to_array<TypeTraits>({
    {v1::DATA_TYPE_BF16, 16},
    {v1::DATA_TYPE_F16, 16},
    {v1::DATA_TYPE_F32, 32},
    {v1::DATA_TYPE_E4M3, 8},
    {v1::DATA_TYPE_MXFP4, 4, 2},
    {v1::DATA_TYPE_MXFP6_E2M3, 6, 2},
    {v1::DATA_TYPE_MXFP6_E3M2, 6, 4},
    {v1::DATA_TYPE_INT64, 64},
    {v1::DATA_TYPE_INT32, 32},
    {v1::DATA_TYPE_E8M0, 8},
    {v1::DATA_TYPE_INT8, 8, 6},
    {v1::DATA_TYPE_INT4, 4, 3},
});

// An unknown type has no bits.
constexpr TypeTraits TraitsOf(v1::DataType type) {
  for (const TypeTraits& traits : kTypeTraits) {
    if (traits.type == type) return traits;
  }
  return {};
}

constexpr int BitsOf(v1::DataType type) { return TraitsOf(type).bits; }
// The result is zero for a type that is narrower than a byte.
constexpr int BytesOf(v1::DataType type) { return BitsOf(type) / 8; }

// The factors that an operand's elements are multiplied by.
struct ScaleFormat {
  static constexpr int kWholeRow = 0;
  static constexpr int kAllRows = 1 << 30;

  v1::DataType type = v1::DATA_TYPE_UNSPECIFIED;  // An operand without scales has no type.
  int k = kWholeRow;  // This many elements along K share one scale: a multiple of 16.
  int rows = 1;       // This many rows share it too.

  bool operator==(const ScaleFormat&) const = default;
};

struct Format {
  v1::DataType element = v1::DATA_TYPE_UNSPECIFIED;
  ScaleFormat scale;
  // The operand holds its own scales, as PackedLayout says, and its E4M3 is OCP's on any device.
  bool prepacked = false;
  bool zero_points = false;   // Each scale has one beside it.
  bool global_scale = false;  // One f32 multiplies all the scales.

  constexpr bool has_scales() const { return scale.type != v1::DATA_TYPE_UNSPECIFIED; }
  // An epilogue can apply row scales. Block scales have to be applied before the sum over K.
  constexpr bool has_row_scales() const { return has_scales() && !has_block_scales(); }
  constexpr bool has_block_scales() const { return scale.k != ScaleFormat::kWholeRow; }

  bool operator==(const Format&) const = default;
};

namespace formats {

constexpr Format kBf16 = {v1::DATA_TYPE_BF16};
constexpr Format kF16 = {v1::DATA_TYPE_F16};
constexpr Format kF32 = {v1::DATA_TYPE_F32};
constexpr Format kFp8Rowwise = {v1::DATA_TYPE_E4M3, {v1::DATA_TYPE_F32}};

// These are OCP's microscaling formats. Neither their packed rows nor their scales need be aligned.
constexpr ScaleFormat kMxScale = {v1::DATA_TYPE_E8M0, 32};
constexpr Format kMxfp4 = {v1::DATA_TYPE_MXFP4, kMxScale};
constexpr Format kMxfp6E2m3 = {v1::DATA_TYPE_MXFP6_E2M3, kMxScale};
constexpr Format kMxfp6E3m2 = {v1::DATA_TYPE_MXFP6_E3M2, kMxScale};

}  // namespace formats

// Whether E4M3 means its `fnuz` variant on this architecture. Kernel sources learn the same from
// kE4m3IsFnuz.
constexpr bool UsesFnuz(std::string_view arch) { return arch == "gfx942"; }

}  // namespace gemmtune
