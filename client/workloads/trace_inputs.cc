#include "client/workloads/trace_inputs.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

// A product that overflows is past every limit either way.
int64_t SaturatingProduct(int64_t left, int64_t right) {
  int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? INT64_MAX : product;
}

StatusOr<std::vector<int64_t>> Numbers(std::string_view name,
                                       const std::vector<std::string>& texts) {
  std::vector<int64_t> numbers;
  for (const std::string& text : texts) {
    GT_ASSIGN_OR_RETURN(numbers.emplace_back(), ParseNumber(name, text));
  }
  return numbers;
}

// The one stride that walks the dimensions between the batch and the columns, or 0 if none does.
int64_t RowStride(const TracedTensor& tensor, size_t batch_dims) {
  size_t inner = tensor.rank() - 1;
  std::optional<int64_t> stride;
  for (size_t dim = tensor.rank() - 1; dim-- > batch_dims;) {
    if (tensor.dims[dim] == 1) continue;
    if (stride.has_value() &&
        tensor.strides[dim] != SaturatingProduct(tensor.dims[inner], tensor.strides[inner])) {
      return 0;
    }
    stride = stride.value_or(tensor.strides[dim]);
    inner = dim;
  }
  return stride.value_or(1);
}

// An extent of 1 fits both layouts, and then it is a linear layer's.
LoggedProduct::Matrix StorageOf(const TracedTensor& tensor, size_t batch_dims, bool is_weight) {
  const int64_t down = RowStride(tensor, batch_dims);
  const int64_t across = tensor.strides.back();
  const bool by_rows = tensor.IsRowMajor(batch_dims);
  const bool by_columns = down == 1 && (tensor.dims.back() == 1 ||
                                        across >= tensor.Count(batch_dims, tensor.rank() - 1));
  if (by_columns && (is_weight || !by_rows)) return {.transposed = true, .pitch = across};
  // PyTorch makes a row-major copy of what is neither.
  return {.pitch = by_rows ? down : 0};
}

}  // namespace

std::string ScalarTypeAt(const TraceEvent& event, size_t index) {
  static const std::map<std::string, std::string> kTypes = {
      {"", ""},       {"3", "int32"}, {"5", "f16"},   {"6", "f32"},   {"7", "f64"},
      {"15", "bf16"}, {"23", "e5m2"}, {"24", "e4m3"}, {"25", "e5m2"}, {"26", "e4m3"}};
  const std::string& value = At(event.values, index);
  const auto found = kTypes.find(value);
  return found == kTypes.end() ? LoggedType(value) : found->second;
}

StatusOr<std::vector<int64_t>> NumbersAt(const TraceEvent& event, size_t index) {
  const std::string list(absl::StripSuffix(absl::StripPrefix(At(event.values, index), "["), "]"));
  return ParseWholeNumbers(fmt::format("input {}", index + 1), list);
}

StatusOr<TracedTensor> TracedTensor::Of(const TraceEvent& event, size_t index, size_t least_rank,
                                        size_t most_rank) {
  TracedTensor tensor;
  GT_ASSIGN_OR_RETURN(tensor.dims, Numbers("an extent", At(event.dims, index)));
  GT_ASSIGN_OR_RETURN(tensor.strides, Numbers("a stride", At(event.strides, index)));
  for (size_t dim = 0; At(event.strides, index).empty() && dim < tensor.rank(); ++dim) {
    tensor.strides.push_back(tensor.Count(dim + 1, tensor.rank()));
  }
  const size_t rank = std::clamp(tensor.rank(), least_rank, most_rank);
  if (tensor.rank() != rank || tensor.strides.size() != rank) {
    return BadInput("input {} has {} extents and {} strides, but must have {}", index + 1,
                    tensor.rank(), tensor.strides.size(), rank);
  }
  if (At(event.types, index).empty()) return BadInput("input {} has no type", index + 1);
  tensor.type = LoggedType(event.types[index]);
  return tensor;
}

int64_t TracedTensor::Count(size_t first, size_t last) const {
  int64_t count = 1;
  for (size_t dim = first; dim < last; ++dim) count = SaturatingProduct(count, dims[dim]);
  return count;
}

bool TracedTensor::IsRowMajor(size_t batch_dims) const {
  return (strides.back() == 1 || dims.back() == 1) &&
         (Count(batch_dims, rank() - 1) == 1 || RowStride(*this, batch_dims) >= dims.back());
}

void TracedTensor::Transpose() {
  std::swap(dims[rank() - 2], dims.back());
  std::swap(strides[rank() - 2], strides.back());
}

void TracedTensor::DropDims(size_t first, size_t last) {
  dims.erase(dims.begin() + first, dims.begin() + last);
  strides.erase(strides.begin() + first, strides.begin() + last);
}

void TracedTensor::Unpack(size_t dim) {
  for (size_t other = 0; other < rank(); ++other) {
    int64_t& doubled = other == dim ? dims[other] : strides[other];
    doubled = SaturatingProduct(doubled, 2);
  }
}

StatusOr<LoggedProduct> ProductOfTensors(const TracedTensor& a, const TracedTensor& b) {
  const size_t batch_dims = b.rank() - 2;
  if (a.rank() <= batch_dims || a.dims.back() != b.dims[batch_dims] ||
      !std::equal(b.dims.begin(), b.dims.end() - 2, a.dims.begin())) {
    return BadInput("[{}] cannot be multiplied by [{}]", fmt::join(a.dims, ", "),
                    fmt::join(b.dims, ", "));
  }
  return LoggedProduct{.m = a.Count(batch_dims, a.rank() - 1),
                       .n = b.dims.back(),
                       .k = a.dims.back(),
                       .batch = b.Count(0, batch_dims),
                       .a = StorageOf(a, batch_dims, /*is_weight=*/false),
                       .b = StorageOf(b, batch_dims, /*is_weight=*/true),
                       .kind = {a.type, b.type}};
}

}  // namespace gemmtune
