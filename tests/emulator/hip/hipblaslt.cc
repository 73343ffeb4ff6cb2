// A stand-in for hipBLASLt, in the library that stands in for HIP. It follows the published header,
// whose numbers it spells out, and shares nothing with the driver. $WAVE_HIPBLASLT is its version.
#include <hip/library_types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/files.h"
#include "tests/emulator/formats.h"
#include "tests/emulator/hip/runtime.h"

using namespace gemmtune;
using namespace gemmtune::stand_in;

#define EXPORT extern "C" [[gnu::visibility("default")]] int

namespace {

constexpr int kInvalidValue = 3;
constexpr int kChoices = 2;

int Version() {
  return Environment("WAVE_HIPBLASLT").empty() ? 100100 : std::stoi(Environment("WAVE_HIPBLASLT"));
}

struct Attributes {
  std::map<int, int64_t> values;

  int64_t Get(int attribute, int64_t otherwise = 0) const {
    return values.contains(attribute) ? values.at(attribute) : otherwise;
  }
  const void* Pointer(int attribute) const { return std::bit_cast<const void*>(Get(attribute)); }

  // `sizes` has those that there are.
  int Set(const std::map<int, size_t>& sizes, int attribute, const void* value, size_t size) {
    if (!sizes.contains(attribute) || sizes.at(attribute) != size) return kInvalidValue;
    std::memcpy(&(values[attribute] = 0), value, size);
    return 0;
  }
};

wave::Format FormatOf(int64_t type) {
  switch (type) {
    case HIP_R_32F:
      return wave::kF32;
    case HIP_R_16F:
      return wave::kF16;
    case HIP_R_16BF:
      return wave::kBf16;
    case HIP_R_8F_E4M3_FNUZ:
      return wave::kE4m3Fnuz;
    default:
      return wave::kE4m3;
  }
}

// Column-major.
struct Layout : Attributes {
  int type = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t pitch = 0;

  int64_t batches() const { return Get(0, 1); }
  int64_t At(int64_t batch, int64_t row, int64_t col) const {
    return batch * Get(1) + col * pitch + row;
  }
  int64_t elements() const { return At(batches() - 1, rows - 1, cols - 1) + 1; }
};

struct Handle {
  int device = 0;
  std::optional<hipStream_t> stream;
};

struct Algorithm {
  std::array<int32_t, 4> shape;
  size_t most_workspace_bytes;
};

struct Choice {
  Algorithm algorithm;
  size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

std::array<int32_t, 4> ShapeOf(const Layout& a, const Layout& d) {
  return {static_cast<int32_t>(a.rows), static_cast<int32_t>(a.cols), static_cast<int32_t>(d.rows),
          static_cast<int32_t>(d.cols)};
}

// With a null pointer, every value is `otherwise`.
StatusOr<std::vector<double>> Read(const void* data, int64_t type, int64_t count,
                                   double otherwise = 0) {
  std::vector<double> values(count, otherwise);
  if (data == nullptr) return values;
  const wave::Format format = FormatOf(type);
  GT_ASSIGN_OR_RETURN(const std::string bytes, Gpu().Read(data, count * format.bits() / 8));
  for (int64_t i = 0; i < count; ++i) {
    values[i] = format.ValueOf(wave::CodeAt(bytes.data(), i, format.bits()));
  }
  return values;
}

// The nearest, by bisection.
uint32_t CodeOf(double value, const wave::Format& format) {
  uint32_t code = 0;
  const double size = std::abs(value);
  for (uint32_t bit = format.sign() / 2; bit != 0; bit /= 2) {
    if (format.ValueOf(code | bit) <= size) code |= bit;
  }
  if (format.ValueOf(code + 1) - size < size - format.ValueOf(code)) ++code;
  return value < 0 ? code | format.sign() : code;
}

struct Matmul {
  Attributes description;
  Layout a_layout, b_layout, d_layout;
  const void* a_data;
  const void* b_data;
  char* d_data;

  bool Transposes(int attribute) const { return description.Get(attribute, 111) == 112; }
  int64_t k() const { return Transposes(0) ? a_layout.rows : a_layout.cols; }

  bool Agrees() const {
    return d_layout.rows == (Transposes(0) ? a_layout.cols : a_layout.rows) &&
           d_layout.cols == (Transposes(1) ? b_layout.rows : b_layout.cols) &&
           k() == (Transposes(1) ? b_layout.cols : b_layout.rows);
  }

  // For A or B, which are 0 and 1. A scale that is not said to be a vector is one number.
  StatusOr<std::vector<double>> Scales(int side, int64_t count) const {
    const bool old_vector = description.values.contains(102 + side);
    const void* const data = description.Pointer(old_vector ? 102 + side : 5 + side);
    if (old_vector || description.Get(31 + side) == 3) return Read(data, HIP_R_32F, count, 1);
    GT_ASSIGN_OR_RETURN(const auto one, Read(data, HIP_R_32F, 1, 1));
    return std::vector<double>(count, one[0]);
  }

  Status operator()() const {
    const Layout& d = d_layout;
    const wave::Format format = FormatOf(d.type);
    const int size = format.bits() / 8;
    GT_ASSIGN_OR_RETURN(const auto a, Read(a_data, a_layout.type, a_layout.elements()));
    GT_ASSIGN_OR_RETURN(const auto b, Read(b_data, b_layout.type, b_layout.elements()));
    GT_ASSIGN_OR_RETURN(const auto a_scales, Scales(0, d.rows));
    GT_ASSIGN_OR_RETURN(const auto b_scales, Scales(1, d.cols));
    GT_ASSIGN_OR_RETURN(const auto bias,
                        Read(description.Get(2) == 4 ? description.Pointer(3) : nullptr,
                             description.Get(4, d.type), d.rows));
    GT_ASSIGN_OR_RETURN(std::string out, Gpu().Read(d_data, d.elements() * size));
    for (int64_t index = 0; index < d.batches() * d.cols * d.rows; ++index) {
      const int64_t batch = index / d.rows / d.cols;
      const int64_t col = index / d.rows % d.cols;
      const int64_t row = index % d.rows;
      double sum = 0;
      for (int64_t i = 0; i < k(); ++i) {
        sum += a[Transposes(0) ? a_layout.At(batch, i, row) : a_layout.At(batch, row, i)] *
               b[Transposes(1) ? b_layout.At(batch, col, i) : b_layout.At(batch, i, col)];
      }
      const uint32_t code = CodeOf(sum * a_scales[row] * b_scales[col] + bias[row], format);
      std::memcpy(&out[d.At(batch, row, col) * size], &code, size);
    }
    return Gpu().Write(d_data, out);
  }
};

}  // namespace

EXPORT hipblasLtGetVersion(const Handle* handle, int* version) {
  *version = Version();
  return handle == nullptr ? 1 : 0;
}

// The real one fills memory on the null stream, which no mode of capture allows.
EXPORT hipblasLtCreate(Handle** handle) {
  const Call call;
  const auto mode = std::exchange(ThisThread().capture_mode, hipStreamCaptureModeGlobal);
  call.RequireNoCapture();
  ThisThread().capture_mode = mode;
  *handle = call.Adopt(Handle{ThisThread().device});
  return 0;
}

EXPORT hipblasLtMatrixLayoutCreate(Layout** layout, hipDataType type, int64_t rows, int64_t cols,
                                   int64_t pitch) {
  if (pitch < rows) return kInvalidValue;
  *layout = Call().Adopt(Layout{{}, type, rows, cols, pitch});
  return 0;
}

EXPORT hipblasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value,
                                         size_t size) {
  return layout->Set({{0, 4}, {1, 8}}, attribute, value, size);
}

EXPORT hipblasLtMatrixLayoutDestroy(Layout* layout) { return Call().Destroy(layout); }

EXPORT hipblasLtMatmulDescCreate(Attributes** description, int compute, hipDataType scale) {
  if (compute != 2 || scale != HIP_R_32F) return kInvalidValue;
  *description = Call().Adopt(Attributes());
  return 0;
}

EXPORT hipblasLtMatmulDescSetAttribute(Attributes* description, int attribute, const void* value,
                                       size_t size) {
  std::map<int, size_t> sizes = {{0, 4}, {1, 4}, {2, 4}, {3, 8}, {4, 4}, {5, 8}, {6, 8}};
  if (Version() < 100000) {
    sizes.insert({{102, 8}, {103, 8}});
  } else {
    sizes.insert({{31, 4}, {32, 4}});
  }
  return description->Set(sizes, attribute, value, size);
}

EXPORT hipblasLtMatmulDescDestroy(Attributes* description) { return Call().Destroy(description); }

EXPORT hipblasLtMatmulPreferenceCreate(Attributes** preference) {
  *preference = Call().Adopt(Attributes());
  return 0;
}

EXPORT hipblasLtMatmulPreferenceSetAttribute(Attributes* preference, int attribute,
                                             const void* value, size_t size) {
  return preference->Set({{1, 8}}, attribute, value, size);
}

EXPORT hipblasLtMatmulPreferenceDestroy(Attributes* preference) {
  return Call().Destroy(preference);
}

EXPORT hipblasLtMatmulAlgoGetHeuristic(Handle* handle, const Attributes* /*description*/,
                                       const Layout* a, const Layout* /*b*/, const Layout* /*c*/,
                                       const Layout* d, const Attributes* preference, int wanted,
                                       Choice* choices, int* found) {
  Call().Find(handle);
  *found = std::min(wanted, kChoices);
  std::fill_n(choices, *found, Choice{{ShapeOf(*a, *d), static_cast<size_t>(preference->Get(1))}});
  return 0;
}

EXPORT hipblasLtMatmul(Handle* handle, const Attributes* description, const float* alpha,
                       const void* a, const Layout* a_layout, const void* b, const Layout* b_layout,
                       const float* beta, const void* /*c*/, const Layout* /*c_layout*/, char* d,
                       const Layout* d_layout, const Algorithm* algorithm, void* /*workspace*/,
                       size_t workspace_bytes, hipStream_t stream) {
  const Call call;
  call.Require(call.Find(handle)->device == ThisThread().device, "the handle is another device's");
  if (!call.Stream(stream).capture.has_value()) {
    call.Require(std::exchange(handle->stream, stream).value_or(stream) == stream,
                 "two streams must not share a handle");
  }
  call.Require(*alpha == 1 && *beta == 0, "the stand-in has only plain products");
  call.Require(algorithm->shape == ShapeOf(*a_layout, *d_layout),
               "the algorithm is another shape's");
  const Matmul matmul{*description, *a_layout, *b_layout, *d_layout, a, b, d};
  if (!matmul.Agrees() || workspace_bytes < algorithm->most_workspace_bytes) return kInvalidValue;
  return call.Enqueue(stream, matmul);
}
