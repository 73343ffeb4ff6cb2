#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"
#include "runtime/cpu/cpu.h"

namespace gemmtune {
namespace {

// How long this thread has been ready to run with no processor to run on. Zero where the system
// does not say.
double QueuedMicros() {
  double running_nanos = 0;
  double queued_nanos = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running_nanos >> queued_nanos;
  return queued_nanos / 1e3;
}

class CpuGraph final : public Graph {
 public:
  explicit CpuGraph(std::function<Status()> work) : work_(std::move(work)) {}

  Status Launch() override { return work_(); }

  StatusOr<Elapsed> Time() override {
    const double queued = QueuedMicros();
    const Clock::time_point start = Clock::now();
    GT_RETURN_IF_ERROR(work_());
    const double micros = SecondsSince(start) * 1e6;
    return Elapsed{.micros = micros, .waited_micros = QueuedMicros() - queued};
  }

 private:
  std::function<Status()> work_;
};

class CpuContext final : public DeviceContext {
 public:
  explicit CpuContext(Driver& driver) : driver_(driver) {}

  Driver& driver() override { return driver_; }
  Stream stream() override { return nullptr; }

  StatusOr<int64_t> FreeBytes() override { return FreeHostBytes(); }

  StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    const size_t size = std::max<int64_t>(bytes, 1);
    void* const memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      return Error(StatusCode::kResourceExhausted, "cannot allocate {}", FormatBytes(bytes));
    }
    return DeviceMemory(static_cast<std::byte*>(memory),
                        [size](std::byte* mapped) { munmap(mapped, size); });
  }

  Status Copy(void* target, const void* source, int64_t bytes) override {
    if (bytes > 0) std::memcpy(target, source, bytes);
    return OkStatus();
  }

  Status Synchronize() override { return OkStatus(); }

  StatusOr<std::unique_ptr<Graph>> Record(std::function<Status()> enqueue) override {
    return std::make_unique<CpuGraph>(std::move(enqueue));
  }

 private:
  Driver& driver_;
};

}  // namespace

std::unique_ptr<DeviceContext> MakeCpuContext(Driver& driver) {
  return std::make_unique<CpuContext>(driver);
}

}  // namespace gemmtune
