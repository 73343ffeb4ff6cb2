#include <algorithm>
#include <optional>
#include <utility>

#include "base/numbers.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/cuda.h"
#include "runtime/gpu/context.h"

namespace gemmtune {
namespace {

// What launching a graph and waking from the wait for it may take on a device with no other users.
constexpr double kUsualOverheadMicros = 300;

// The events that time it are nodes of the graph, so the host's launch falls outside them.
class CudaGraph final : public GpuGraph<cuda::Api> {
 public:
  using GpuGraph::GpuGraph;

  Status Record(const std::function<Status()>& enqueue) {
    GT_RETURN_IF_ERROR(Capture(api_.EventCreate, 0, [&] {
      GT_RETURN_IF_ERROR(Mark(start_));
      GT_RETURN_IF_ERROR(enqueue());
      return Mark(end_);
    }));
    captured_.reset();
    return api_.Check(api_.GraphUpload(executable_.get(), stream_), "cuGraphUpload");
  }

  Status Launch() override {
    if (api_.StreamQuery(stream_) == 0) burst_ = Burst{.began = Clock::now()};
    if (burst_.has_value()) ++burst_->launches;
    return GpuGraph::Launch();
  }

  StatusOr<Elapsed> Time() override {
    GT_RETURN_IF_ERROR(Launch());
    GT_RETURN_IF_ERROR(Synchronize());
    const std::optional<Burst> burst = std::exchange(burst_, std::nullopt);
    const double wall_micros = burst.has_value() ? SecondsSince(burst->began) * 1e6 : 0;
    Elapsed elapsed;
    GT_ASSIGN_OR_RETURN(elapsed.micros, MicrosBetweenEvents());
    if (burst.has_value()) {
      elapsed.waited_micros =
          std::max(0.0, wall_micros - burst->launches * elapsed.micros - kUsualOverheadMicros);
    }
    return elapsed;
  }

 private:
  // Launches that began on an idle stream. Wall time that they do not account for went to others.
  struct Burst {
    Clock::time_point began;
    int launches = 0;
  };

  Status Mark(const GpuHandle& event) {
    return api_.Check(api_.EventRecordWithFlags(event.get(), stream_, cuda::kRecordInGraph),
                      "cuEventRecord");
  }

  std::optional<Burst> burst_;
};

}  // namespace

StatusOr<std::unique_ptr<DeviceContext>> MakeCudaContext(Driver& driver, int ordinal) {
  GT_ASSIGN_OR_RETURN(const cuda::Api* api, cuda::Api::Get());
  constexpr int kExclusiveProcessMode = 3;
  int mode = 0;
  api->DeviceGetAttribute(&mode, cuda::kComputeMode, ordinal);
  const bool exclusive = mode == kExclusiveProcessMode;
  void* context = nullptr;
  const int opened = api->DevicePrimaryCtxRetain(&context, ordinal);
  if (opened != 0 && opened != kOutOfMemory && exclusive) {
    return Unmet(
        "cuda:{} is in exclusive-process mode, and another process has it; tune before that "
        "starts, as with `gemmtune batch`, or use a server with a GPU of its own",
        ordinal);
  }
  GT_RETURN_IF_ERROR(api->Check(opened, "opening the GPU"));
  GT_RETURN_IF_ERROR(api->Check(api->CtxPushCurrent(context), "cuCtxPushCurrent"));
  void* stream = nullptr;
  GT_RETURN_IF_ERROR(api->Check(api->StreamCreate(&stream, kNonBlockingStream), "cuStreamCreate"));
  return std::make_unique<GpuContext<cuda::Api, CudaGraph>>(*api, driver, stream, exclusive);
}

}  // namespace gemmtune
