// What the steps share on the host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/steps/params.cuh"
#include "ops/operation.h"

namespace gemmtune::steps {

// How pieces.cuh cuts a row of `vectors`, for workers that take `each`.
struct Pieces {
  int64_t lanes = 0;
  int64_t workers = 0;  // One row takes this many.

  // Lanes are added for as long as that leaves at most an eighth of them idle. Eight fill a line of
  // the cache, so there are fewer only in a row that has no work for more.
  static constexpr Pieces Of(int64_t vectors, int64_t each, int64_t least_lanes) {
    const int64_t busy = CeilDiv(vectors, each);
    int64_t lanes = least_lanes;
    while (lanes < 8 && lanes < busy) lanes *= 2;
    while (lanes < 32 && RoundUp(busy, 2 * lanes) * 7 <= busy * 8) lanes *= 2;
    return {.lanes = lanes, .workers = RoundUp(busy, lanes)};
  }
};

inline Operand OperandAt(const v1::Problem& problem, v1::Slot slot) {
  const std::vector<Operand> operands = OperationOf(problem).Operands(problem);
  return *std::ranges::find(operands, slot, &Operand::slot);
}

// The time of a launch that does little but move `bytes`.
inline double StepMicros(const v1::Device& device, double bytes) {
  constexpr double kReached = 0.85;  // A step reaches this share of the published bandwidth.
  const NvidiaArch* const arch = NearestNvidiaArch(device);
  const double bytes_per_micro =
      arch != nullptr ? kReached * arch->memory_bytes
                      : device.multiprocessors() * portable::kBytesPerMicroAndMultiprocessor;
  return portable::LaunchMicros(device) + bytes / bytes_per_micro;
}

}  // namespace gemmtune::steps
