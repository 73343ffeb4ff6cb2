#pragma once

#include <cstdint>

#include "base/status.h"
#include "base/text.h"
#include "runtime/driver.h"

namespace gemmtune {

// A kernel on a GPU, and the most that one of its blocks may have there.
struct LoadedKernel {
  Kernel handle = nullptr;
  int most_threads = 0;
  int most_shared_bytes = 0;  // Beside those that the kernel declares.

  // The handle, or RESOURCE_EXHAUSTED if the launch's blocks are too large.
  StatusOr<Kernel> For(const v1::Launch& launch) const {
    const int64_t threads = CountOf(launch.block());
    if (threads <= most_threads && launch.shared_bytes() <= most_shared_bytes) return handle;
    return Error(StatusCode::kResourceExhausted,
                 "a block of {} threads and {} of shared memory is over the limit of {} and {}",
                 threads, FormatBytes(launch.shared_bytes()), most_threads,
                 FormatBytes(most_shared_bytes));
  }
};

}  // namespace gemmtune
