#include "server/measure/memory_share.h"

#include "base/numbers.h"
#include "base/text.h"
#include "server/measure/placement.h"

namespace gemmtune {

// Half of a context is the stacks of a full GPU's threads, at 2 MiB for each SM.
int64_t ContextBytes(const v1::Device& device) {
  return device.backend() == v1::BACKEND_CPU ? 0 : (448 + 2 * device.multiprocessors()) * kMiB;
}

int64_t BackgroundShare(const v1::Device& device, int64_t free_bytes) {
  return free_bytes / 4 - ContextBytes(device);
}

Status CheckFits(const v1::Device& device, const v1::Problem& problem, int64_t limit_bytes) {
  const int64_t bytes = CheckingBytes(problem, Packing::kContiguous);
  const bool limited = limit_bytes > 0 && limit_bytes < device.memory_bytes();
  const int64_t most = limited ? limit_bytes : device.memory_bytes();
  if (bytes <= most) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "the operands and the reference result take {} of memory, and {} {}",
               FormatBytes(bytes), limited ? "the limit for tuning is" : device.id() + " has",
               FormatBytes(most));
}

Status CheckFitsInBackground(const v1::Device& device, const v1::Problem& problem,
                             int64_t free_bytes) {
  const int64_t bytes = CheckingBytes(problem, Packing::kContiguous);
  if (bytes <= BackgroundShare(device, free_bytes)) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "tuning it takes {}, which is over a quarter of the {} that are free on {}; call "
               "warmup before memory fills up, or tune the misses with `gemmtune batch`",
               FormatBytes(bytes + ContextBytes(device)), FormatBytes(free_bytes), device.id());
}

}  // namespace gemmtune
