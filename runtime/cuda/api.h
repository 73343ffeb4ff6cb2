// The part of CUDA's driver API that is used, declared here so that building needs no toolkit.
// Handles and device pointers are void*, and a result of zero is success.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "base/shared_library.h"
#include "base/status.h"
#include "runtime/gpu/api.h"

namespace gemmtune::cuda {

enum DeviceAttribute {
  kMultiprocessorCount = 16,
  kComputeMode = 20,
  kL2CacheSize = 38,
  kComputeCapabilityMajor = 75,
  kComputeCapabilityMinor = 76,
  kMostSharedBytesOptIn = 97,
};

enum FunctionAttribute {
  kMostThreadsPerBlock = 0,
  kStaticSharedBytes = 1,
  kMostDynamicSharedBytes = 8,
  kPreferredCarveoutPercent = 9,
};

enum LaunchAttributeId {
  kIgnoredAttribute = 0,
  kClusterDimension = 4,
  kProgrammaticStreamSerialization = 6
};
constexpr unsigned kRecordInGraph = 1;

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) std::array<uint32_t, 16> value;
};

struct LaunchConfig {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  uint32_t attribute_count;
};

struct Api {
  // The driver, loaded and initialized.
  static StatusOr<const Api*> Get();

  // `what` names the call, for the error.
  Status Check(int result, std::string_view what) const {
    return result == 0 ? OkStatus() : ErrorOf(result, what);
  }
  Status ErrorOf(int result, std::string_view what) const;

  SharedLibrary library;

  int (*Init)(unsigned flags) = library["cuInit"];
  int (*GetErrorString)(int result, const char** text) = library["cuGetErrorString"];
  int (*DriverGetVersion)(int* version) = library["cuDriverGetVersion"];

  int (*DeviceGetCount)(int* count) = library["cuDeviceGetCount"];
  int (*DeviceGetName)(char* name, int size, int device) = library["cuDeviceGetName"];
  int (*DeviceGetUuid)(char* uuid, int device) = library["cuDeviceGetUuid_v2"];
  int (*DeviceTotalMem)(size_t* bytes, int device) = library["cuDeviceTotalMem_v2"];
  int (*DeviceGetAttribute)(int* value, DeviceAttribute attribute,
                            int device) = library["cuDeviceGetAttribute"];

  int (*DevicePrimaryCtxRetain)(void** context, int device) = library["cuDevicePrimaryCtxRetain"];
  int (*CtxGetCurrent)(void** context) = library["cuCtxGetCurrent"];
  int (*CtxGetDevice)(int* device) = library["cuCtxGetDevice"];
  int (*CtxPushCurrent)(void* context) = library["cuCtxPushCurrent_v2"];
  int (*CtxPopCurrent)(void** context) = library["cuCtxPopCurrent_v2"];

  int (*LibraryLoadData)(void** library, const void* code, void* jit_options, void** jit_values,
                         unsigned jit_count, void* options, void** values,
                         unsigned count) = library["cuLibraryLoadData"];
  int (*LibraryGetKernel)(void** kernel, void* library,
                          const char* name) = library["cuLibraryGetKernel"];
  int (*KernelGetFunction)(void** function, void* kernel) = library["cuKernelGetFunction"];
  int (*KernelGetAttribute)(int* value, FunctionAttribute attribute, void* kernel,
                            int device) = library["cuKernelGetAttribute"];
  int (*KernelSetAttribute)(FunctionAttribute attribute, int value, void* kernel,
                            int device) = library["cuKernelSetAttribute"];
  int (*OccupancyMaxActiveBlocks)(int* blocks, void* function, int threads, size_t shared_bytes) =
      library["cuOccupancyMaxActiveBlocksPerMultiprocessor"];
  int (*OccupancyMaxActiveClusters)(int* clusters, void* function, const LaunchConfig* config) =
      library["cuOccupancyMaxActiveClusters"];
  int (*LaunchKernelEx)(const LaunchConfig* config, void* kernel, void** parameters,
                        void** extra) = library["cuLaunchKernelEx"];
  int (*TensorMapEncodeTiled)(void* map, int type, uint32_t rank, void* base,
                              const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                              const uint32_t* steps, int interleave, int swizzle, int l2_promotion,
                              int fill) = library["cuTensorMapEncodeTiled"];

  int (*MemGetInfo)(size_t* free, size_t* total) = library["cuMemGetInfo_v2"];
  int (*Malloc)(void** memory, size_t bytes) = library["cuMemAlloc_v2"];
  int (*Free)(void* memory) = library["cuMemFree_v2"];
  int (*Copy)(void* target, const void* source, size_t bytes,
              void* stream) = library["cuMemcpyAsync"];
  int (*MemsetD8Async)(void* target, uint8_t value, size_t bytes,
                       void* stream) = library["cuMemsetD8Async"];

  int (*StreamCreate)(void** stream, unsigned flags) = library["cuStreamCreate"];
  int (*StreamDestroy)(void* stream) = library["cuStreamDestroy_v2"];
  int (*StreamSynchronize)(void* stream) = library["cuStreamSynchronize"];
  int (*StreamQuery)(void* stream) = library["cuStreamQuery"];
  int (*StreamBeginCapture)(void* stream, CaptureMode mode) = library["cuStreamBeginCapture_v2"];
  int (*StreamEndCapture)(void* stream, void** graph) = library["cuStreamEndCapture"];
  int (*StreamIsCapturing)(void* stream, int* status) = library["cuStreamIsCapturing"];
  int (*ThreadExchangeStreamCaptureMode)(CaptureMode* mode) =
      library["cuThreadExchangeStreamCaptureMode"];

  int (*EventCreate)(void** event, unsigned flags) = library["cuEventCreate"];
  int (*EventDestroy)(void* event) = library["cuEventDestroy_v2"];
  int (*EventRecordWithFlags)(void* event, void* stream,
                              unsigned flags) = library["cuEventRecordWithFlags"];
  int (*EventElapsedTime)(float* millis, void* start, void* end) = library["cuEventElapsedTime"];

  int (*GraphInstantiateWithFlags)(void** executable, void* graph,
                                   uint64_t flags) = library["cuGraphInstantiateWithFlags"];
  int (*GraphUpload)(void* executable, void* stream) = library["cuGraphUpload"];
  int (*GraphLaunch)(void* executable, void* stream) = library["cuGraphLaunch"];
  int (*GraphDestroy)(void* graph) = library["cuGraphDestroy"];
  int (*GraphExecDestroy)(void* executable) = library["cuGraphExecDestroy"];
};

// One GPU, whose primary context is created only if it is needed.
class Gpu {
 public:
  Gpu(const Api& api, int ordinal) : api_(api), ordinal_(ordinal) {}

  const Api& api() const { return api_; }
  int ordinal() const { return ordinal_; }

  // While it lives, the thread's context is on the GPU: its own if that is, else the primary one.
  // If there can be none, the calls made meanwhile fail and say so.
  class Current {
   public:
    explicit Current(Gpu& gpu);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    const Api& api_;
    bool pushed_ = false;
  };

 private:
  bool HasTheThreadsContext() const;

  const Api& api_;
  int ordinal_;
  std::once_flag retained_;
  void* primary_context_ = nullptr;
};

}  // namespace gemmtune::cuda
