// The formats that models' quantized weights are served in.
#pragma once

#include <array>

#include "base/status.h"
#include "ops/format.h"

namespace gemmtune {

// The fields of Problem that describe such weights, as in GemmSpelling::fields.
constexpr std::string_view kWeightFields =
    "weights group_size scale_dtype quantize act_order packing";

constexpr int kUsualGroupSize = 128;

struct NamedFormat {
  v1::WeightFormat name;
  Format format;
};

// A problem gives the type and the group size of int4's scales.
inline constexpr auto kWeightFormats = std::to_array<NamedFormat>({
    {v1::WEIGHT_FORMAT_FP8_TENSOR,
     {v1::DATA_TYPE_E4M3, {.type = v1::DATA_TYPE_F32, .rows = ScaleFormat::kAllRows}}},
    {v1::WEIGHT_FORMAT_FP8_ROW, {v1::DATA_TYPE_E4M3, {v1::DATA_TYPE_F32}}},
    {v1::WEIGHT_FORMAT_FP8_BLOCK, {v1::DATA_TYPE_E4M3, {v1::DATA_TYPE_F32, 128, 128}}},
    {v1::WEIGHT_FORMAT_INT8, {v1::DATA_TYPE_INT8, {v1::DATA_TYPE_F32}}},
    {v1::WEIGHT_FORMAT_INT4, {v1::DATA_TYPE_INT4}},
    {v1::WEIGHT_FORMAT_INT4_ZERO, {.element = v1::DATA_TYPE_INT4, .zero_points = true}},
    {v1::WEIGHT_FORMAT_MXFP4, formats::kMxfp4},
    {v1::WEIGHT_FORMAT_NVFP4,
     {.element = v1::DATA_TYPE_MXFP4, .scale = {v1::DATA_TYPE_E4M3, 16}, .global_scale = true}},
});

constexpr bool IsBlockGroupSize(int64_t size) { return size == 32 || size == 64 || size == 128; }

// The arguments are a Problem's fields. The format has no element type if `name` is not in the
// table.
constexpr Format PrepackedFormat(int name, int64_t group_size, int scale_type) {
  for (auto [known, format] : kWeightFormats) {
    if (known != name) continue;
    format.prepacked = true;
    if (format.element == v1::DATA_TYPE_INT4) {
      format.scale = {static_cast<v1::DataType>(scale_type), IsBlockGroupSize(group_size)
                                                                 ? static_cast<int>(group_size)
                                                                 : ScaleFormat::kWholeRow};
    }
    return format;
  }
  return {};
}

// Fills in the defaults of kWeightFields, and rejects values that do not go together. It comes
// before the problem's types are completed.
Status CompleteWeights(v1::Problem& problem);

}  // namespace gemmtune
