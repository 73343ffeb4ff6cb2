#include "server/worker/priority.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace gemmtune {
namespace {

// The argument of sched_setattr(2), which only the latest C libraries declare.
struct SchedulingAttributes {
  uint32_t size = sizeof(SchedulingAttributes);
  uint32_t policy = 0;
  uint64_t flags = 0;
  int32_t nice = 0;
  uint32_t priority = 0;
  uint64_t slice_nanos = 0;
  uint64_t deadline_nanos = 0;
  uint64_t period_nanos = 0;
};

}  // namespace

void LowerPriority() {
  constexpr int kNiceness = 10;
  constexpr uint64_t kLongSliceNanos = 20'000'000;
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kNiceness);
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  // Niceness only sets a share. A batch task also displaces no other when it wakes, and from Linux
  // 6.12 on, a task that wakes displaces one that has asked for longer slices.
  const SchedulingAttributes batch = {
      .policy = SCHED_BATCH, .nice = getpriority(PRIO_PROCESS, 0), .slice_nanos = kLongSliceNanos};
  syscall(SYS_sched_setattr, 0, &batch, 0);
}

}  // namespace gemmtune
