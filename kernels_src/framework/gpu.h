// What holds on any GPU. The portable families use it, and so may every other.
#pragma once

#include <cstdint>
#include <string>

#include "base/numbers.h"
#include "kernels_src/framework/family.h"

namespace gemmtune::portable {

// These match device/wave.cuh.
constexpr int kLeastThreads = 64;
constexpr int kMostThreads = 1024;

// Whether the portable sources compile for the device.
bool Serves(const v1::Device& device);

bool HasDependentLaunch(const v1::Device& device);

// What the estimates assume of any GPU. They are an H100's published figures and usual latencies,
// not a fit to measurements.
constexpr double kCyclesPerMicro = 1700;
constexpr double kBytesPerMicroAndMultiprocessor = 23.5e3;  // Its share of the memory's bandwidth.
constexpr double kLoadMicros = 0.7;
// A multiprocessor issues integer instructions for this many threads in a cycle.
constexpr double kIntegerLanes = 64;
// The kernels take up to 64 registers, which leaves a multiprocessor room for this many threads.
constexpr int kResidentThreads = 1024;

// The time from the end of one kernel to the first load of the next.
double LaunchMicros(const v1::Device& device);

// Appends a launch whose blocks have `threads`, and which is dependent if the device allows.
v1::Launch& AddGpuLaunch(v1::Plan& plan, const v1::Device& device, const std::string& entry,
                         int threads, int binary = 0);

// Gives a dependent launch a carve-out, and leaves any other alone. See docs/internals/overlap.md.
inline void SetCarveout(v1::Launch& launch, v1::Carveout carveout) {
  if (launch.dependent()) launch.set_carveout(carveout);
}

// Returns the Skip for a block that needs more shared memory than it may have.
std::optional<Skip> CheckSharedBytes(const v1::Device& device, int64_t bytes,
                                     std::string_view user = "it");

// These two relate the CTAs on an SM to each one's shared memory, of which the system takes 1 KiB.
inline int64_t SharedBytesOfEach(const v1::Device& device, int blocks) {
  return (device.shared_bytes() + kKiB) / blocks - kKiB;
}
inline int64_t BlocksThatFit(const v1::Device& device, int64_t shared_bytes) {
  return (device.shared_bytes() + kKiB) / (shared_bytes + kKiB);
}

// `value` must be a power of two.
int Log2(int64_t value);

// The least power of two that is at least `value`.
int64_t PowerOfTwoFrom(int64_t value);

}  // namespace gemmtune::portable
