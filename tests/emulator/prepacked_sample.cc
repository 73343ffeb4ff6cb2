#include "tests/emulator/prepacked_sample.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace gemmtune {
namespace {

// Appends the lowest `bits` of a code, and returns the code.
uint32_t AppendCode(std::vector<std::byte>& bytes, int64_t index, int bits, uint32_t code) {
  bytes.resize(CeilDiv((index + 1) * bits, 8));
  for (int bit = 0; bit < bits; ++bit) {
    const int64_t place = index * bits + bit;
    bytes[place / 8] |= static_cast<std::byte>((code >> bit & 1) << place % 8);
  }
  return code;
}

// A scale has two bits of mantissa, and is from 1/32 to 1/8.
double DrawScale(v1::DataType type, std::mt19937& random, std::vector<std::byte>& scales,
                 int64_t index) {
  if (type == v1::DATA_TYPE_E8M0)
    return wave::ValueOfE8m0(AppendCode(scales, index, 8, 122 + random() % 3));
  const wave::Format format = type == v1::DATA_TYPE_BF16   ? wave::kBf16
                              : type == v1::DATA_TYPE_F16  ? wave::kF16
                              : type == v1::DATA_TYPE_E4M3 ? wave::kE4m3
                                                           : wave::kF32;
  const uint32_t code = (4 * (format.bias - 5) + random() % 8) << (format.mantissa_bits - 2);
  return format.ValueOf(AppendCode(scales, index, format.bits(), code));
}

// Any code but E4M3's NaN.
double DrawElement(v1::DataType type, std::mt19937& random, std::vector<std::byte>& codes,
                   int64_t index) {
  uint32_t code = random() % (1U << BitsOf(type));
  if (type == v1::DATA_TYPE_E4M3 && code % 128 == 127) --code;
  AppendCode(codes, index, BitsOf(type), code);
  if (type == v1::DATA_TYPE_E4M3) return wave::kE4m3.ValueOf(code);
  if (type == v1::DATA_TYPE_MXFP4) return wave::kE2m1.ValueOf(code);
  return type == v1::DATA_TYPE_INT8 ? static_cast<int8_t>(code) : static_cast<int>(code);
}

}  // namespace

std::vector<double> DrawPrepacked(const GemmSpec& spec, std::mt19937& random, Tensor& packed) {
  const Format& format = spec.b;
  const int64_t group_size = format.has_block_scales() ? format.scale.k : spec.k;
  const int64_t groups = CeilDiv(spec.k, group_size);
  std::vector<double> values;
  for (int64_t matrix = 0; matrix < spec.batches; ++matrix) {
    std::vector<int32_t> group_index(spec.k);
    for (int64_t k = 0; k < spec.k; ++k) group_index[k] = static_cast<int32_t>(k / group_size);
    if (spec.act_order) std::ranges::shuffle(group_index, random);
    const float global_scale = format.global_scale ? 1.25F + static_cast<float>(matrix) : 1;

    std::vector<std::byte> codes;
    std::vector<std::byte> scale_bytes;
    std::vector<std::byte> zero_points;
    std::vector<double> scales;
    for (int64_t i = 0; i < CeilDiv(spec.n, format.scale.rows) * groups; ++i) {
      scales.push_back(DrawScale(format.scale.type, random, scale_bytes, i) * global_scale);
      const uint32_t usual = format.element == v1::DATA_TYPE_INT4 ? 8 : 0;
      AppendCode(zero_points, i, 8, format.zero_points ? random() % 16 : usual);
    }
    for (int64_t i = 0; i < spec.n * spec.k; ++i) {
      const int64_t group = i / spec.k / format.scale.rows * groups + group_index[i % spec.k];
      const double element = DrawElement(format.element, random, codes, i);
      values.push_back((element - std::to_integer<int>(zero_points[group])) * scales[group]);
    }
    if (!spec.act_order) group_index.clear();
    const CheckpointMatrix plain{
        format,       spec.n,     spec.k, codes.data(), scale_bytes.data(), zero_points.data(),
        global_scale, group_index};
    if (!Pack(plain, reinterpret_cast<std::byte*>(&packed.bytes()[packed.LineOffset(matrix)])).ok())
      std::abort();
  }
  return values;
}

}  // namespace gemmtune
