// A stand-in for libamdhip64 with two emulated GPUs, of the architecture in $WAVE_ARCH or else
// gfx942. HIP's own headers declare its functions.
//
// It is stricter than HIP. What a correct caller may meet is an error code, and whatever else HIP
// forbids ends the process with the reason. Work waits in its stream until the host asks for it, so
// a missing synchronization always shows.
#pragma once

#include <hip/hip_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/numbers.h"
#include "tests/emulator/emulated_gpu.h"

namespace gemmtune::stand_in {

constexpr int kDevices = 2;
constexpr int64_t kMemoryBytes = 512 * kMiB;

using Work = std::function<Status()>;

struct Capture {
  hipStreamCaptureMode mode{};
  std::thread::id thread;
  std::vector<Work> work;
};

struct Allocation {
  int device = 0;
  int64_t bytes = 0;
};

// A call of the library, from its start to its end. It holds the one lock.
class Call {
 public:
  explicit Call(const char* function = __builtin_FUNCTION());

  void Require(bool condition, std::string_view rule) const;

  // Also remembers it for hipGetLastError.
  static hipError_t Fail(hipError_t error);

  template <typename Object>
  Object* Adopt(Object object) const {
    auto owned = std::make_shared<Object>(std::move(object));
    Handles<Object>()[owned.get()] = owned;
    return owned.get();
  }

  template <typename Object>
  std::shared_ptr<Object> Find(Object* handle) const {
    Require(Handles<Object>().contains(handle), "the handle must be one that is not destroyed");
    return Handles<Object>().at(handle);
  }

  template <typename Object>
  hipError_t Destroy(Object* handle) const {
    Handles<Object>().erase(Find(handle).get());
    return hipSuccess;
  }

  // Null is the current device's own.
  ihipStream_t& Stream(hipStream_t handle) const;
  // Into the stream, which must be the current device's, or into its capture.
  hipError_t Enqueue(hipStream_t handle, Work work) const;
  // Does the work that is waiting. After a kernel has faulted, it always fails.
  hipError_t Finish(ihipStream_t& stream) const;
  hipError_t FinishAll() const;

  // For a function that may wait or allocate.
  void RequireNoCapture() const;
  // Whether the null stream would wait for one that is being captured.
  bool CapturesBlockingStream() const;

  // Whether the bytes are a GPU's, and not the host's. They may not be partly so.
  bool IsOnDevice(const void* start, size_t bytes) const;

 private:
  template <typename Object>
  static auto& Handles() {
    static auto& handles = *new std::map<Object*, std::shared_ptr<Object>>;
    return handles;
  }

  const char* function_;
  std::unique_lock<std::mutex> lock_;
};

// These are for use during a Call.
const std::string& Arch();
inline int64_t LdsBytes() { return (Arch() == "gfx950" ? 160 : 64) * kKiB; }
EmulatedGpu& Gpu();
std::map<const char*, Allocation>& Allocations();

struct ThreadState {
  int device = 0;
  hipError_t last_error = hipSuccess;
  hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;
};
ThreadState& ThisThread();

}  // namespace gemmtune::stand_in

struct ihipStream_t {
  int device = 0;
  bool blocking = true;
  std::deque<gemmtune::stand_in::Work> waiting;
  std::optional<gemmtune::stand_in::Capture> capture;
};
