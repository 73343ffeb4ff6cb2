// Checks one operand of a call of the C API, and puts it in its slot.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "client/runtime/call.h"
#include "gemmtune/gemmtune.h"
#include "ops/names.h"

namespace gemmtune {

// More elements than any device holds, and few enough that no offset in bytes overflows.
constexpr int64_t kLongestSpan = int64_t{1} << 56;

// Whether `count` steps of `stride` elements stay within kLongestSpan.
inline bool IsSane(int64_t stride, int64_t count) {
  int64_t span = 0;
  return stride >= 0 && !__builtin_mul_overflow(stride, count, &span) && span <= kLongestSpan;
}

// An operand as it is stored. This restates Operation::Operands where the compiler can see through
// it.
struct Stored {
  v1::Slot slot;
  int64_t bytes;  // Of an element. Zero if the problem has no such operand.
  int64_t batches;
  int64_t rows;
  int64_t cols;
};

// A type that no operation takes is refused with its series.
inline int64_t ElementBytes(int32_t dtype) {
  if (dtype == GEMMTUNE_BF16 || dtype == GEMMTUNE_F16) return 2;
  return dtype == GEMMTUNE_F32 || dtype == GEMMTUNE_INT32 ? 4 : 1;
}

// Out of line, so that the checks which pass cost next to nothing.
template <typename... Args>
[[gnu::cold, gnu::noinline]] Status Refuse(v1::Slot slot, const char* format, Args... args) {
  return BadInput("{}", fmt::format(fmt::runtime(format), NameOf(slot), args...));
}

// A stride that is never taken becomes the dense one, so that a view of one row or one matrix
// shares its winner with a fresh tensor.
[[gnu::always_inline]] inline Status Place(const Stored& operand, const void* data,
                                           gemmtune_strides strides, bool needed, Call& call) {
  const v1::Slot slot = operand.slot;
  if (operand.bytes == 0) {
    if (data == nullptr) return OkStatus();
    return Refuse(slot, "{} is given, but the problem's op and flags do not call for it");
  }
  if (data == nullptr && needed && operand.rows * operand.cols > 0) {
    return Refuse(slot, "{} is null");
  }
  const int64_t row = operand.rows > 1 && strides.row != 0 ? strides.row : operand.cols;
  if (row < operand.cols || !IsSane(row, operand.rows)) {
    return Refuse(slot, "the row stride of {} is {}, but its {} rows have {} elements each", row,
                  operand.rows, operand.cols);
  }
  const int64_t batch =
      operand.batches > 1 && strides.batch != 0 ? strides.batch : operand.rows * row;
  if (!IsSane(batch, operand.batches)) {
    return Refuse(slot,
                  "the batch stride of {} is {}, which is negative or too large for {} matrices",
                  batch, operand.batches);
  }
  const int64_t bytes = operand.bytes;
  if ((reinterpret_cast<uintptr_t>(data) & (bytes - 1)) != 0) {
    return Refuse(slot, "{} is not aligned to its elements' {} bytes", bytes);
  }
  call.operands[slot] = {const_cast<void*>(data), row * bytes, batch * bytes};
  return OkStatus();
}

// For an Operand that is flat, so that only its address counts towards its alignment.
inline Status PlaceRun(v1::Slot slot, int32_t dtype, int64_t count, const void* data, bool needed,
                       Call& call) {
  GT_RETURN_IF_ERROR(Place({slot, ElementBytes(dtype), 1, 1, count}, data, {}, needed, call));
  call.operands[slot] = {const_cast<void*>(data)};
  return OkStatus();
}

}  // namespace gemmtune
