// An operator's inputs, as PyTorch's profiler records them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "client/workloads/json.h"
#include "client/workloads/product.h"

namespace gemmtune {

// The result is empty past the last input.
template <typename T>
const T& At(const std::vector<T>& inputs, size_t index) {
  static const T kAbsent;
  return index < inputs.size() ? inputs[index] : kAbsent;
}

// Reads an argument that is a c10::ScalarType. The result is empty if the trace lacks its value.
std::string ScalarTypeAt(const TraceEvent& event, size_t index);

// Reads a number or a list of them. The result is empty if the trace lacks the value.
StatusOr<std::vector<int64_t>> NumbersAt(const TraceEvent& event, size_t index);

struct TracedTensor {
  static constexpr size_t kAnyRank = SIZE_MAX;

  // A tensor whose strides were not recorded is taken to be contiguous.
  static StatusOr<TracedTensor> Of(const TraceEvent& event, size_t index, size_t least_rank,
                                   size_t most_rank);

  size_t rank() const { return dims.size(); }

  // This is the product of the extents from `first` up to `last`.
  int64_t Count(size_t first, size_t last) const;

  // Whether what follows the first `batch_dims` dimensions is one row-major matrix.
  bool IsRowMajor(size_t batch_dims) const;

  // Swaps the last two dimensions.
  void Transpose();

  void DropDims(size_t first, size_t last);

  // Counts elements instead of the bytes that hold two of them along this dimension.
  void Unpack(size_t dim);

  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
  std::string type;
};

// The GEMM of `a` [batch..., rows..., K] and `b` [batch..., K, N].
StatusOr<LoggedProduct> ProductOfTensors(const TracedTensor& a, const TracedTensor& b);

}  // namespace gemmtune
