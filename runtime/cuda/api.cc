#include "runtime/cuda/api.h"

namespace gemmtune::cuda {
namespace {

StatusOr<Api> LoadApi() {
  // Only the loader's path is searched: a toolkit's copy of this library is a stub.
  StatusOr<SharedLibrary> opened = SharedLibrary::Open("libcuda.so.1");
  if (!opened.ok()) return Unmet("libcuda.so.1 was not found");
  Api api{*opened};
  if (!api.library.status().ok()) {
    return Unmet("the driver is older than CUDA 12: {}", MessageOf(api.library.status()));
  }
  if (const Status started = api.Check(api.Init(0), "cuInit"); !started.ok()) {
    return Unmet("{}", MessageOf(started));
  }
  return api;
}

}  // namespace

StatusOr<const Api*> Api::Get() {
  static const auto& api = *new StatusOr<Api>(LoadApi());
  GT_RETURN_IF_ERROR(api.status());
  return &*api;
}

Status Api::ErrorOf(int result, std::string_view what) const {
  const char* text = nullptr;
  GetErrorString(result, &text);
  return GpuError("CUDA", result, text, what);
}

bool Gpu::HasTheThreadsContext() const {
  // With no context, asking for its device is an error, which the application's sanitizer reports.
  void* context = nullptr;
  if (api_.CtxGetCurrent(&context) != 0 || context == nullptr) return false;
  int device = 0;
  return api_.CtxGetDevice(&device) == 0 && device == ordinal_;
}

Gpu::Current::Current(Gpu& gpu) : api_(gpu.api_) {
  if (gpu.HasTheThreadsContext()) return;
  std::call_once(gpu.retained_,
                 [&] { api_.DevicePrimaryCtxRetain(&gpu.primary_context_, gpu.ordinal_); });
  pushed_ = api_.CtxPushCurrent(gpu.primary_context_) == 0;
}

Gpu::Current::~Current() {
  void* context = nullptr;
  if (pushed_) api_.CtxPopCurrent(&context);
}

}  // namespace gemmtune::cuda
