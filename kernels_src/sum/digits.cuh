// Walks some of a tensor's dimensions as though they were one, with no division along the way.
#pragma once

#include "kernels_src/device/wave.cuh"
#include "kernels_src/sum/params.cuh"

namespace portable {

using namespace gemmtune::sums;

// A place in kDigits dimensions. Index is unsigned. The offset of one past the end means nothing.
template <typename Index, int kDigits>
struct Place {
  Index index = 0;
  Index low = 0;
  Index middle = 0;
  Index offset = 0;

  Place() = default;

  DEVICE_FUNCTION Place(const Digits& digits, Index at) : index(at), low(at) {
    middle = kDigits > 1 ? Carry(low, digits.extents[0]) : 0;
    const Index high = kDigits > 2 ? Carry(middle, digits.extents[1]) : 0;
    offset = low * Index(digits.strides[0]) + middle * Index(digits.strides[1]) +
             high * Index(digits.strides[2]);
  }

  DEVICE_FUNCTION bool IsIn(const Digits& digits) const { return index < Index(digits.count); }

  DEVICE_FUNCTION void Advance(const Digits& digits, const Place& step) {
    index += step.index;
    low += step.low;
    middle += step.middle;
    offset += step.offset;
    if constexpr (kDigits > 1) middle += Wrap(digits, 0, low);
    if constexpr (kDigits > 2) Wrap(digits, 1, middle);
  }

 private:
  static DEVICE_FUNCTION Index Carry(Index& digit, Index extent) {
    if (digit < extent) return 0;
    const Index carry = digit / extent;
    digit -= carry * extent;
    return carry;
  }

  DEVICE_FUNCTION bool Wrap(const Digits& digits, int which, Index& digit) {
    const Index extent = digits.extents[which];
    if (digit < extent) return false;
    digit -= extent;
    offset += Index(digits.strides[which + 1]) - extent * Index(digits.strides[which]);
    return true;
  }
};

}  // namespace portable
