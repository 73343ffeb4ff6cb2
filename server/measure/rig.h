// What a runner holds for the length of one sweep.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "client/runtime/device_context.h"
#include "client/runtime/executable.h"
#include "server/measure/checking_kernels.h"

namespace gemmtune {

// A device with its checking kernels, a share of its memory, and one workspace for all candidates.
// It must outlive the memory that it hands out.
class Rig {
 public:
  Rig(DeviceContext& context, const CheckingKernels& kernels, int64_t memory_bytes,
      double launch_timeout_seconds)
      : context_(context),
        kernels_(kernels),
        bytes_left_(memory_bytes),
        launch_timeout_seconds_(launch_timeout_seconds) {}
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;

  DeviceContext& context() const { return context_; }
  const v1::Device& device() const { return context_.driver().device(); }
  const CheckingKernels& kernels() const { return kernels_; }

  int64_t bytes_left() const { return bytes_left_; }
  // RESOURCE_EXHAUSTED, naming `what`, if it is more than is left.
  StatusOr<DeviceMemory> Allocate(int64_t bytes, std::string_view what);

  Status Memset(void* target, uint8_t value, int64_t bytes) const {
    return context_.driver().Memset(target, value, bytes, context_.stream());
  }

  // Gives `call` the stream, and just the workspace that `executable` asks for, with kGuardBytes on
  // either side. The workspace moves when it has to grow.
  Status Equip(Call& call, const Executable& executable);

  // Times `graph`. If that takes longer than one launch may, beyond ten times what is expected, the
  // process dies of SIGALRM: nothing else stops a kernel.
  StatusOr<Elapsed> Time(Graph& graph, double expected_micros) const;

 private:
  DeviceContext& context_;
  CheckingKernels kernels_;
  int64_t bytes_left_;
  double launch_timeout_seconds_;
  int64_t workspace_bytes_ = -1;
  DeviceMemory workspace_;
};

}  // namespace gemmtune
