// Compiles only if the driver's own declarations agree with the HIP headers on the include path.
#define __HIP_DISABLE_CPP_FUNCTIONS__  // They overload some of the C functions.
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#include <hip/library_types.h>

#include <cstddef>
#include <type_traits>

#include "runtime/hip/api.h"
#include "runtime/hip/hipblaslt_api.h"
#include "server/compile/rtc_api.h"

namespace gemmtune::hip {

static_assert(HIP_VERSION_MAJOR == ROCM_MAJOR);

// Whether a value of our type can stand for one of theirs.
template <typename Ours, typename Theirs>
constexpr bool kMatches = std::is_same_v<Ours, Theirs>;

template <typename Ours, typename Theirs>
  requires(std::is_enum_v<Theirs>)
constexpr bool kMatches<Ours, Theirs> =
    (std::is_enum_v<Ours> || std::is_same_v<Ours, int>) && sizeof(Ours) == sizeof(Theirs);

template <>
constexpr bool kMatches<uint64_t, unsigned long long> = true;
template <>
constexpr bool kMatches<Properties, hipDeviceProp_t> = true;  // Its fields are checked below.

template <typename Type>
concept Opaque = std::is_class_v<Type> && !requires { sizeof(Type); };

template <typename Ours, typename Theirs>
constexpr bool kMatches<Ours*, Theirs*> =
    (std::is_void_v<Ours> && Opaque<Theirs>) || kMatches<Ours, Theirs>;

template <typename Result, typename... Ours, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kMatches<Result(Ours...), TheirResult(Theirs...)> =
    kMatches<Result, TheirResult> && (kMatches<Ours, Theirs> && ...);

// The check can fail.
static_assert(!kMatches<int(void*, int), decltype(hipMalloc)>);
static_assert(!kMatches<int(void**, unsigned), decltype(hipMalloc)>);
static_assert(!kMatches<int(void*, size_t), decltype(hipMalloc)>);
static_assert(!kMatches<int(void**), decltype(hipMalloc)>);
static_assert(!kMatches<int(void*, unsigned), decltype(hipStreamCreateWithFlags)>);

#define CHECK(name) static_assert(kMatches<decltype(Functions::name), decltype(&::hip##name)>);
GT_HIP_FUNCTIONS(CHECK)

// No function is left out of its list.
#define POINTER_BYTES(name) +sizeof(void*)
static_assert(sizeof(Functions) == GT_HIP_FUNCTIONS(POINTER_BYTES));
static_assert(sizeof(lt::Api) == GT_HIPBLASLT_FUNCTIONS(POINTER_BYTES));

#define CHECK_FIELD(ours, theirs)                                                  \
  static_assert(offsetof(Properties, ours) == offsetof(hipDeviceProp_t, theirs) && \
                sizeof(Properties::ours) == sizeof(hipDeviceProp_t::theirs))
static_assert(sizeof(Properties) == sizeof(hipDeviceProp_t));
static_assert(alignof(Properties) == alignof(hipDeviceProp_t));
CHECK_FIELD(name, name);
CHECK_FIELD(uuid, uuid);
CHECK_FIELD(memory_bytes, totalGlobalMem);
CHECK_FIELD(shared_bytes, sharedMemPerBlock);
CHECK_FIELD(wave_size, warpSize);
CHECK_FIELD(multiprocessors, multiProcessorCount);
CHECK_FIELD(pci_bus, pciBusID);
CHECK_FIELD(pci_device, pciDeviceID);
CHECK_FIELD(pci_domain, pciDomainID);
CHECK_FIELD(l2_bytes, l2CacheSize);
CHECK_FIELD(arch, gcnArchName);

#define CHECK_VALUE(ours, theirs) static_assert(int64_t{ours} == int64_t{theirs})
CHECK_VALUE(0, hipSuccess);
CHECK_VALUE(kMostThreadsPerBlock, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
CHECK_VALUE(kStaticSharedBytes, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
CHECK_VALUE(kThreadLocalCapture, hipStreamCaptureModeThreadLocal);
CHECK_VALUE(kRelaxedCapture, hipStreamCaptureModeRelaxed);
CHECK_VALUE(kNotCapturing, hipStreamCaptureStatusNone);
CHECK_VALUE(kCapturing, hipStreamCaptureStatusActive);
CHECK_VALUE(kCaptureSpoiled, hipStreamCaptureStatusInvalidated);
CHECK_VALUE(kCopyByAddress, hipMemcpyDefault);
CHECK_VALUE(kNonBlockingStream, hipStreamNonBlocking);
CHECK_VALUE(kEventWithoutFence, hipEventDisableSystemFence);
CHECK_VALUE(kOutOfMemory, hipErrorOutOfMemory);
CHECK_VALUE(kOutOfResources, hipErrorLaunchOutOfResources);
CHECK_VALUE(lt::kF32, HIP_R_32F);
CHECK_VALUE(lt::kF16, HIP_R_16F);
CHECK_VALUE(lt::kBf16, HIP_R_16BF);
CHECK_VALUE(lt::kE4m3Fnuz, HIP_R_8F_E4M3_FNUZ);

}  // namespace gemmtune::hip

// Each set of headers has some that the other lacks.
#if ROCM_MAJOR == 6
#include <hip/hiprtc.h>

namespace gemmtune::hip {

#define CHECK_RTC(name) static_assert(kMatches<decltype(rtc::Api::name), decltype(&::hiprtc##name)>)
CHECK_RTC(GetErrorString);
CHECK_RTC(CreateProgram);
CHECK_RTC(DestroyProgram);
CHECK_RTC(CompileProgram);
CHECK_RTC(GetProgramLogSize);
CHECK_RTC(GetProgramLog);
CHECK_RTC(GetCodeSize);
CHECK_RTC(GetCode);
CHECK_VALUE(rtc::kCompilationError, HIPRTC_ERROR_COMPILATION);

}  // namespace gemmtune::hip
#else
#include <hipblas-common/hipblas-common.h>

namespace gemmtune::hip {

CHECK_VALUE(lt::kE4m3, HIP_R_8F_E4M3);
CHECK_VALUE(lt::kComputeInF32, HIPBLAS_COMPUTE_32F);
CHECK_VALUE(lt::kAsItIs, HIPBLAS_OP_N);
CHECK_VALUE(lt::kTransposed, HIPBLAS_OP_T);

}  // namespace gemmtune::hip
#endif
