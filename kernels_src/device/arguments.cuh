// The types that a kernel's parameter struct is made of. Host and device both compile that struct:
// the device reads these plain values, and the host fills in, by name, how a call works each out.
#pragma once

#include "kernels_src/device/numbers.cuh"

#ifdef GEMMTUNE_HOST

// The brackets keep it out of the embedded source.
#include <kernels_src/framework/arguments.h>

#else

#include "kernels_src/device/operand.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};

namespace gemmtune::arg {

using Int = i64;
template <typename Element>
using Ptr = Element*;
template <typename Struct>
using Constants = Struct;
template <typename Stored>
using Narrow = Stored;
using ::Operand;
using ::TensorMap;

struct Matrix {
  u8* data;
  i64 pitch;

  DEVICE_FUNCTION u8* Row(i64 row) const { return data + row * pitch; }
};

}  // namespace gemmtune::arg

#endif
