// The stand-in's devices and their memory.
#include <hip/hip_version.h>

#include <cstring>
#include <utility>

#include "tests/emulator/hip/runtime.h"

using namespace gemmtune;
using namespace gemmtune::stand_in;

namespace {

int64_t FreeBytes() {
  int64_t bytes = kMemoryBytes;
  for (const auto& [base, allocation] : Allocations()) {
    if (allocation.device == ThisThread().device) bytes -= allocation.bytes;
  }
  return bytes;
}

bool IsDevice(int ordinal) { return ordinal >= 0 && ordinal < kDevices; }

Status Download(void* host, const void* source, size_t bytes) {
  GT_ASSIGN_OR_RETURN(const std::string read, Gpu().Read(source, bytes));
  std::memcpy(host, read.data(), bytes);
  return OkStatus();
}

}  // namespace

hipError_t hipInit(unsigned int flags) {
  Call().Require(flags == 0, "the flags must be zero");
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = HIP_VERSION;
  return hipSuccess;
}

const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipErrorOutOfMemory:
      return "out of memory";
    case hipErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case hipErrorNoBinaryForGpu:
      return "no kernel image is available for execution on the device";
    case hipErrorNotFound:
      return "named symbol not found";
    default:
      return "an error of the stand-in for HIP";
  }
}

hipError_t hipGetLastError() { return std::exchange(ThisThread().last_error, hipSuccess); }

hipError_t hipGetDeviceCount(int* count) {
  *count = kDevices;
  return hipSuccess;
}

hipError_t hipGetDevice(int* ordinal) {
  *ordinal = ThisThread().device;
  return hipSuccess;
}

hipError_t hipSetDevice(int ordinal) {
  if (!IsDevice(ordinal)) return Call::Fail(hipErrorInvalidDevice);
  ThisThread().device = ordinal;
  return hipSuccess;
}

// The parts are tiny, so that sweeps are short.
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int ordinal) {
  if (!IsDevice(ordinal)) return Call::Fail(hipErrorInvalidDevice);
  const bool is_radeon = wave::LanesOf(Arch()) == 32;
  *properties = {};
  fmt::format_to(properties->name, "Emulated {}", Arch());
  fmt::format_to(properties->gcnArchName, "{}{}", Arch(), is_radeon ? "" : ":sramecc+:xnack-");
  fmt::format_to(properties->uuid.bytes, "{}-{}", Arch(), ordinal);
  properties->pciBusID = 0x40 + ordinal;
  properties->totalGlobalMem = kMemoryBytes;
  properties->sharedMemPerBlock = LdsBytes();
  properties->l2CacheSize = 16 * kKiB;
  properties->warpSize = wave::LanesOf(Arch());
  properties->maxThreadsPerBlock = 1024;
  properties->multiProcessorCount = is_radeon ? 2 : 4;  // RDNA's are counted in pairs.
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  const Call call;
  *free = FreeBytes();
  *total = kMemoryBytes;
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, size_t bytes) {
  const Call call;
  call.RequireNoCapture();
  *memory = nullptr;
  if (bytes == 0) return hipSuccess;
  if (std::cmp_greater(bytes, FreeBytes())) return Call::Fail(hipErrorOutOfMemory);
  const StatusOr<char*> allocated = Gpu().Allocate(bytes);
  if (!allocated.ok()) return Call::Fail(hipErrorIllegalAddress);
  Allocations()[*allocated] = {ThisThread().device, static_cast<int64_t>(bytes)};
  *memory = *allocated;
  return hipSuccess;
}

hipError_t hipFree(void* memory) {
  const Call call;
  call.RequireNoCapture();
  if (memory == nullptr) return hipSuccess;
  const hipError_t result = call.FinishAll();
  call.Require(Allocations().erase(static_cast<char*>(memory)) == 1,
               "the memory must be from hipMalloc, and not yet freed");
  Gpu().Free(memory).IgnoreError();
  return result;
}

hipError_t hipMemcpyAsync(void* target, const void* source, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  const Call call;
  call.Require(kind == hipMemcpyDefault, "the stand-in has only hipMemcpyDefault");
  const bool to_device = call.IsOnDevice(target, bytes);
  const bool from_device = call.IsOnDevice(source, bytes);
  call.Require(to_device || from_device, "one side must be on the device");
  return call.Enqueue(stream, [=] {
    if (!to_device) return Download(target, source, bytes);
    return from_device ? Gpu().Copy(target, source, bytes)
                       : Gpu().Write(target, {static_cast<const char*>(source), bytes});
  });
}

hipError_t hipMemsetAsync(void* target, int value, size_t bytes, hipStream_t stream) {
  const Call call;
  if (bytes == 0) return hipSuccess;
  call.Require(call.IsOnDevice(target, bytes), "the memory must be on the device");
  return call.Enqueue(stream, [=] { return Gpu().Fill(target, value, bytes); });
}
