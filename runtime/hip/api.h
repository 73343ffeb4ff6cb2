// The part of HIP's runtime API that is used, declared here so that building needs no ROCm. It is
// the same in ROCm 6 and 7. Handles are void*, and a result of zero is success.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/files.h"
#include "base/status.h"
#include "runtime/gpu/api.h"

namespace gemmtune::hip {

enum FunctionAttribute { kMostThreadsPerBlock = 0, kStaticSharedBytes = 1 };
enum CaptureStatus { kNotCapturing = 0, kCapturing = 1, kCaptureSpoiled = 2 };
enum CopyKind { kCopyByAddress = 4 };
constexpr unsigned kEventWithoutFence = 0x20000000;

// hipDeviceProp_tR0600.
struct Properties {
  std::array<char, 256> name;
  std::array<char, 16> uuid;
  std::array<std::byte, 16> unused_1;
  size_t memory_bytes;
  size_t shared_bytes;
  std::array<std::byte, 4> unused_2;
  int wave_size;
  std::array<std::byte, 76> unused_3;
  int multiprocessors;
  std::array<std::byte, 192> unused_4;
  int pci_bus;
  int pci_device;
  int pci_domain;
  std::array<std::byte, 20> unused_5;
  int l2_bytes;
  std::array<std::byte, 540> unused_6;
  std::array<char, 256> arch;  // "gfx942:sramecc+:xnack-".
  std::array<std::byte, 56> unused_7;
};

// Each function's symbol is "hip" and its name.
struct Functions {
  int (*Init)(unsigned flags);
  const char* (*GetErrorString)(int result);
  int (*GetLastError)();
  int (*RuntimeGetVersion)(int* version);

  int (*GetDeviceCount)(int* count);
  int (*GetDevicePropertiesR0600)(Properties* properties, int device);
  int (*GetDevice)(int* device);
  int (*SetDevice)(int device);

  int (*ModuleLoadData)(void** module, const void* code);
  int (*ModuleGetFunction)(void** function, void* module, const char* name);
  int (*FuncGetAttribute)(int* value, FunctionAttribute attribute, void* function);
  int (*ModuleLaunchKernel)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, void* stream, void** parameters, void** extra);

  int (*MemGetInfo)(size_t* free, size_t* total);
  int (*Malloc)(void** memory, size_t bytes);
  int (*Free)(void* memory);
  int (*MemcpyAsync)(void* target, const void* source, size_t bytes, CopyKind kind, void* stream);
  int (*MemsetAsync)(void* target, int value, size_t bytes, void* stream);

  int (*StreamCreateWithFlags)(void** stream, unsigned flags);
  int (*StreamDestroy)(void* stream);
  int (*StreamSynchronize)(void* stream);
  int (*StreamBeginCapture)(void* stream, CaptureMode mode);
  int (*StreamEndCapture)(void* stream, void** graph);
  int (*StreamIsCapturing)(void* stream, CaptureStatus* status);
  int (*ThreadExchangeStreamCaptureMode)(CaptureMode* mode);

  int (*EventCreateWithFlags)(void** event, unsigned flags);
  int (*EventDestroy)(void* event);
  int (*EventRecord)(void* event, void* stream);
  int (*EventElapsedTime)(float* millis, void* start, void* end);

  int (*GraphInstantiateWithFlags)(void** executable, void* graph, uint64_t flags);
  int (*GraphLaunch)(void* executable, void* stream);
  int (*GraphDestroy)(void* graph);
  int (*GraphExecDestroy)(void* executable);
};

// Binding goes through this list, and so does the test against HIP's headers.
// clang-format off
#define GT_HIP_FUNCTIONS(EACH)                                                               \
  EACH(Init) EACH(GetErrorString) EACH(GetLastError) EACH(RuntimeGetVersion)                 \
  EACH(GetDeviceCount) EACH(GetDevicePropertiesR0600) EACH(GetDevice) EACH(SetDevice)        \
  EACH(ModuleLoadData) EACH(ModuleGetFunction) EACH(FuncGetAttribute)                        \
  EACH(ModuleLaunchKernel) EACH(MemGetInfo) EACH(Malloc) EACH(Free) EACH(MemcpyAsync)        \
  EACH(MemsetAsync) EACH(StreamCreateWithFlags) EACH(StreamDestroy) EACH(StreamSynchronize)  \
  EACH(StreamBeginCapture) EACH(StreamEndCapture) EACH(StreamIsCapturing)                    \
  EACH(ThreadExchangeStreamCaptureMode) EACH(EventCreateWithFlags) EACH(EventDestroy)        \
  EACH(EventRecord) EACH(EventElapsedTime) EACH(GraphInstantiateWithFlags) EACH(GraphLaunch) \
  EACH(GraphDestroy) EACH(GraphExecDestroy)
// clang-format on

struct Api : Functions {
  // The runtime, loaded and initialized.
  static StatusOr<const Api*> Get();

  // `what` names the call, for the error.
  Status Check(int result, std::string_view what) const {
    return result == 0 ? OkStatus() : ErrorOf(result, what);
  }
  Status ErrorOf(int result, std::string_view what) const;

  int Copy(void* target, const void* source, size_t bytes, void* stream) const {
    return MemcpyAsync(target, source, bytes, kCopyByAddress, stream);
  }

  // True also if it cannot be told.
  bool IsCapturing(void* stream) const;

  Path path;
  int version = 0;  // It has the form of Device.driver_version.
};

// While it lives, the thread's device is `ordinal`.
class CurrentDevice {
 public:
  CurrentDevice(const Api& api, int ordinal) : api_(api) {
    switched_ = api_.GetDevice(&before_) == 0 && before_ != ordinal && api_.SetDevice(ordinal) == 0;
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (switched_) api_.SetDevice(before_);
  }

 private:
  const Api& api_;
  int before_ = 0;
  bool switched_ = false;
};

}  // namespace gemmtune::hip
