#include "tests/emulator/hip/runtime.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace gemmtune::stand_in {
namespace {

std::mutex mutex;
bool faulted = false;

}  // namespace

const std::string& Arch() {
  static const auto& arch =
      *new std::string(Environment("WAVE_ARCH").empty() ? "gfx942" : Environment("WAVE_ARCH"));
  return arch;
}

// The two devices share it, and it ends with this process.
EmulatedGpu& Gpu() {
  static EmulatedGpu& gpu = *EmulatedGpu::Start(Arch()).value().release();
  return gpu;
}

std::map<const char*, Allocation>& Allocations() {
  static auto& allocations = *new std::map<const char*, Allocation>;
  return allocations;
}

ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

Call::Call(const char* function) : function_(function), lock_(mutex) {}

void Call::Require(bool condition, std::string_view rule) const {
  if (condition) return;
  fmt::print(stderr, "misuse of HIP in {}: {}\n", function_, rule);
  std::abort();
}

hipError_t Call::Fail(hipError_t error) { return ThisThread().last_error = error; }

ihipStream_t& Call::Stream(hipStream_t handle) const {
  if (handle != nullptr) return *Find(handle);
  Require(!CapturesBlockingStream(), "the null stream would wait for one that is being captured");
  static std::array<hipStream_t, kDevices> defaults{};
  hipStream_t& stream = defaults[ThisThread().device];
  if (stream == nullptr) stream = Adopt(ihipStream_t{.device = ThisThread().device});
  return *stream;
}

hipError_t Call::Enqueue(hipStream_t handle, Work work) const {
  ihipStream_t& stream = Stream(handle);
  Require(stream.device == ThisThread().device, "the stream must be the current device's");
  if (faulted) return Fail(hipErrorIllegalAddress);
  if (stream.capture.has_value()) {
    stream.capture->work.push_back(std::move(work));
  } else {
    stream.waiting.push_back(std::move(work));
  }
  return hipSuccess;
}

hipError_t Call::Finish(ihipStream_t& stream) const {
  for (; !stream.waiting.empty() && !faulted; stream.waiting.pop_front()) {
    const Status status = stream.waiting.front()();
    faulted = !status.ok();
    if (faulted) fmt::print(stderr, "the emulated GPU faulted: {}\n", MessageOf(status));
  }
  return faulted ? Fail(hipErrorIllegalAddress) : hipSuccess;
}

hipError_t Call::FinishAll() const {
  hipError_t result = hipSuccess;
  for (const auto& entry : Handles<ihipStream_t>()) result = Finish(*entry.second);
  return result;
}

void Call::RequireNoCapture() const {
  const hipStreamCaptureMode own_mode = ThisThread().capture_mode;
  if (own_mode == hipStreamCaptureModeRelaxed) return;
  for (const auto& entry : Handles<ihipStream_t>()) {
    const std::optional<Capture>& capture = entry.second->capture;
    if (!capture.has_value() || capture->mode == hipStreamCaptureModeRelaxed) continue;
    const bool both_global =
        capture->mode == hipStreamCaptureModeGlobal && own_mode == hipStreamCaptureModeGlobal;
    Require(capture->thread != std::this_thread::get_id() && !both_global,
            "it would spoil a capture, unless this thread's mode is relaxed");
  }
}

bool Call::CapturesBlockingStream() const {
  return std::ranges::any_of(Handles<ihipStream_t>(), [](const auto& entry) {
    const ihipStream_t& stream = *entry.second;
    return stream.blocking && stream.capture.has_value() && stream.device == ThisThread().device;
  });
}

bool Call::IsOnDevice(const void* start, size_t bytes) const {
  const char* const first = static_cast<const char*>(start);
  const auto next = Allocations().upper_bound(first);
  if (next == Allocations().begin()) return false;
  const auto& [base, allocation] = *std::prev(next);
  if (first >= base + allocation.bytes) return false;
  Require(first + bytes <= base + allocation.bytes, "the bytes must be within one allocation");
  Require(allocation.device == ThisThread().device, "the memory must be the current device's");
  return true;
}

}  // namespace gemmtune::stand_in
