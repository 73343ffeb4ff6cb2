// The host's side of kernels_src/reference.
#pragma once

#include <cstdint>
#include <vector>

#include "base/status.h"
#include "kernels_src/reference/parameters.cuh"
#include "runtime/device_context.h"

namespace gemmtune {

// Each method queues one kernel on the context's stream.
class CheckingKernels {
 public:
  // `binaries` are a problem's CheckingSources, compiled for the context's device.
  static StatusOr<CheckingKernels> Load(DeviceContext& context,
                                        const std::vector<v1::Binary>& binaries);

  Status Run(reference::FillParameters parameters) const;
  Status Run(reference::RepeatParameters parameters) const;
  Status Run(reference::DigestParameters parameters) const;
  Status Run(reference::CompareParameters parameters) const;
  Status Run(reference::InvertParameters parameters) const;
  Status Run(reference::IncrementParameters parameters) const;
  Status Run(reference::MultiplyParameters parameters) const;
  Status Run(reference::LayerParameters parameters) const;

 private:
  explicit CheckingKernels(DeviceContext& context) : context_(&context) {}

  // The kernels loop over their work, so `blocks` is only how many it could keep busy.
  Status Launch(Kernel kernel, void* parameters, int64_t blocks,
                int threads = reference::kGpuThreads) const;

  DeviceContext* context_;
  Kernel fill_ = nullptr;
  Kernel repeat_ = nullptr;
  Kernel digest_ = nullptr;
  Kernel compare_ = nullptr;
  Kernel invert_ = nullptr;
  Kernel increment_ = nullptr;
  Kernel multiply_ = nullptr;
  Kernel layer_ = nullptr;
};

}  // namespace gemmtune
