// What a runner holds for one sweep, or for those of one row range.
#pragma once

#include <cstdint>
#include <utility>

#include "base/status.h"
#include "runtime/device_context.h"
#include "runtime/executable.h"
#include "server/measure/checking_kernels.h"

namespace gemmtune {

// A device with its checking kernels, a share of its memory, and one workspace for all candidates.
// It must outlive the memory that it hands out.
class MeasureContext {
 public:
  // `withheld_bytes` is how much more it would have been given, were others not using the device.
  MeasureContext(DeviceContext& context, const CheckingKernels& kernels, int64_t memory_bytes,
                 double launch_timeout_seconds, int64_t withheld_bytes = 0)
      : context_(context),
        kernels_(kernels),
        memory_bytes_(memory_bytes),
        withheld_bytes_(withheld_bytes),
        bytes_left_(memory_bytes),
        launch_timeout_seconds_(launch_timeout_seconds) {}
  MeasureContext(const MeasureContext&) = delete;
  MeasureContext& operator=(const MeasureContext&) = delete;

  DeviceContext& context() const { return context_; }
  const v1::Device& device() const { return context_.driver().device(); }
  const CheckingKernels& kernels() const { return kernels_; }

  int64_t bytes_left() const { return bytes_left_; }
  int64_t bytes_used() const { return memory_bytes_ - bytes_left_; }
  // RESOURCE_EXHAUSTED, naming `what`, if it is more than is left.
  StatusOr<DeviceMemory> Allocate(int64_t bytes, std::string_view what);
  // Whether, since the last call, an allocation failed only because others hold the memory.
  bool TakeCrowdedOut() { return std::exchange(crowded_out_, false); }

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
  int64_t memory_bytes_;
  int64_t withheld_bytes_;
  int64_t bytes_left_;
  bool crowded_out_ = false;
  double launch_timeout_seconds_;
  int64_t workspace_bytes_ = -1;
  DeviceMemory workspace_;
};

}  // namespace gemmtune
