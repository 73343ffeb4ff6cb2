// The operations that are GEMMs. Each is a name for some of the values of a GemmSpec.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "ops/gemm_spec.h"
#include "ops/operation.h"

namespace gemmtune {

struct GemmSpelling {
  // Among `results`, it stands for the type of the inputs.
  static constexpr v1::DataType kOwnType = v1::DATA_TYPE_UNSPECIFIED;

  v1::Operation op;
  // Problem.dtype picks the format of both inputs by its element. In each list the first is the
  // default.
  std::span<const Format> inputs;
  std::span<const v1::DataType> results;
  Grouping grouping;
  std::string_view fields;            // It is Operation::Fields, with spaces between them.
  bool takes_weight_formats = false;  // It has kWeightFields too.
  std::string_view fusions = "";      // These further fields make it a layer.

  // `element` is the number of a v1::DataType. The result is null if it is not among the inputs.
  constexpr const Format* FindInput(int element) const {
    const auto found = std::ranges::find(inputs, element, &Format::element);
    return found == inputs.end() ? nullptr : &*found;
  }

  constexpr v1::DataType DefaultResult(v1::DataType input) const {
    return results.front() == kOwnType ? input : results.front();
  }
};

namespace spellings {

inline constexpr std::array kPlain = {formats::kBf16, formats::kF16, formats::kF32};
inline constexpr std::array kHalves = {formats::kBf16, formats::kF16};
inline constexpr std::array kFp8 = {formats::kFp8Rowwise};
inline constexpr std::array kMx = {formats::kMxfp4, formats::kMxfp6E2m3, formats::kMxfp6E3m2};

inline constexpr std::array kToOwn = {GemmSpelling::kOwnType};
inline constexpr std::array kToOwnOrF32 = {GemmSpelling::kOwnType, v1::DATA_TYPE_F32};
inline constexpr std::array kToBf16 = {v1::DATA_TYPE_BF16};
inline constexpr std::array kToHalf = {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16};

inline constexpr auto kAll = std::to_array<GemmSpelling>({
    {v1::OPERATION_GEMM, kPlain, kToOwnOrF32, Grouping::kNone, "layout batch bias constant_weights",
     true, "norm activation residual"},
    {v1::OPERATION_FP8_ROWWISE, kFp8, kToBf16, Grouping::kNone, "bias precise constant_weights"},
    {v1::OPERATION_FP8_GROUPED_DYNAMIC, kFp8, kToBf16, Grouping::kMasked,
     "groups precise constant_weights no_zero_output"},
    {v1::OPERATION_FP8_GROUPED_STACKED, kFp8, kToBf16, Grouping::kContiguous,
     "groups precise constant_weights"},
    {v1::OPERATION_MX_GEMM, kMx, kToHalf, Grouping::kNone, "weight_only constant_weights"},
    {v1::OPERATION_GROUPED_DYNAMIC, kHalves, kToOwn, Grouping::kMasked,
     "groups constant_weights no_zero_output"},
    {v1::OPERATION_GROUPED_STACKED, kHalves, kToOwn, Grouping::kContiguous,
     "groups constant_weights", true},
    {v1::OPERATION_LINEARS, kHalves, kToOwn, Grouping::kNone, "bias constant_weights", true,
     "norm widths"},
    {v1::OPERATION_GATED, kHalves, kToOwn, Grouping::kNone, "constant_weights", true,
     "norm activation"},
});

}  // namespace spellings

// `op` is the number of a v1::Operation. The result is null for one that is no GEMM.
constexpr const GemmSpelling* FindSpelling(int op) {
  // Unrolled, the search leaves each caller with constants, which launches depend on for speed.
#pragma GCC unroll 16
  for (const GemmSpelling& spelling : spellings::kAll) {
    if (spelling.op == op) return &spelling;
  }
  return nullptr;
}

// `spelling` is one of spellings::kAll.
const Operation& OperationFor(const GemmSpelling& spelling);

}  // namespace gemmtune
