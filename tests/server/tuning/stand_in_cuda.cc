// A stand-in for NVIDIA's driver and NVML. Its one GPU is in exclusive-process mode, and taken.
//
//   STAND_IN_FREE_MIB  the GPU's free memory
//   STAND_IN_OPENED    a directory that is made when someone tries to open the GPU
#include <sys/stat.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#define EXPORT extern "C" [[gnu::visibility("default")]] int

namespace {

constexpr int kDeviceUnavailable = 46;

template <typename Value>
int Give(Value* place, Value value) {
  *place = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
EXPORT cuInit(unsigned /*flags*/) { return 0; }
EXPORT cuGetErrorString(int /*result*/, const char** text) { return Give(text, "unavailable"); }
EXPORT cuDriverGetVersion(int* version) { return Give(version, 13000); }
EXPORT cuDeviceGetCount(int* count) { return Give(count, 1); }
EXPORT cuDeviceGetName(char* name, int /*size*/, int /*device*/) { return Give(name, 'G'); }
EXPORT cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return Give(bytes, size_t{80} << 30); }

EXPORT cuDeviceGetUuid_v2(char* uuid, int /*device*/) {
  for (int i = 0; i < 16; ++i) uuid[i] = static_cast<char>(i);
  return 0;
}

// They are the SMs, the compute mode, the L2, the compute capability and the shared memory.
EXPORT cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const std::map<int, int> values = {{16, 132}, {20, 3}, {38, 50 << 20},
                                     {75, 9},   {76, 0}, {97, 227 << 10}};
  return Give(value, values.at(attribute));
}

EXPORT cuDevicePrimaryCtxRetain(void** /*context*/, int /*device*/) {
  mkdir(std::getenv("STAND_IN_OPENED"), 0700);
  return kDeviceUnavailable;
}

EXPORT nvmlInit_v2() { return 0; }

EXPORT nvmlDeviceGetHandleByUUID(const char* uuid, void** /*device*/) {
  return std::strcmp(uuid, "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f") == 0 ? 0 : 1;
}

EXPORT nvmlDeviceGetMemoryInfo(void* /*device*/, uint64_t* total_free_used) {
  return Give<uint64_t>(total_free_used + 1, std::stoull(std::getenv("STAND_IN_FREE_MIB")) << 20);
}

EXPORT nvmlDeviceGetUtilizationRates(void* /*device*/, unsigned* rates) { return Give(rates, 99U); }

// These need a context, which nobody gets.
#define UNREACHED(name) \
  EXPORT name() { std::abort(); }
UNREACHED(cuCtxGetCurrent)
UNREACHED(cuCtxGetDevice)
UNREACHED(cuCtxPopCurrent_v2)
UNREACHED(cuCtxPushCurrent_v2)
UNREACHED(cuEventCreate)
UNREACHED(cuEventDestroy_v2)
UNREACHED(cuEventElapsedTime)
UNREACHED(cuEventRecordWithFlags)
UNREACHED(cuGraphDestroy)
UNREACHED(cuGraphExecDestroy)
UNREACHED(cuGraphInstantiateWithFlags)
UNREACHED(cuGraphLaunch)
UNREACHED(cuGraphUpload)
UNREACHED(cuKernelGetAttribute)
UNREACHED(cuKernelGetFunction)
UNREACHED(cuKernelSetAttribute)
UNREACHED(cuLaunchKernelEx)
UNREACHED(cuLibraryGetKernel)
UNREACHED(cuLibraryLoadData)
UNREACHED(cuMemAlloc_v2)
UNREACHED(cuMemFree_v2)
UNREACHED(cuMemGetInfo_v2)
UNREACHED(cuMemcpyAsync)
UNREACHED(cuMemsetD8Async)
UNREACHED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
UNREACHED(cuOccupancyMaxActiveClusters)
UNREACHED(cuStreamBeginCapture_v2)
UNREACHED(cuStreamCreate)
UNREACHED(cuStreamDestroy_v2)
UNREACHED(cuStreamEndCapture)
UNREACHED(cuStreamIsCapturing)
UNREACHED(cuStreamQuery)
UNREACHED(cuStreamSynchronize)
UNREACHED(cuTensorMapEncodeTiled)
UNREACHED(cuThreadExchangeStreamCaptureMode)
// NOLINTEND(readability-identifier-naming)
