#include <limits>

#include "runtime/gpu/context.h"
#include "runtime/hip/api.h"
#include "runtime/hip/hip.h"
#include "runtime/hip/hipblaslt.h"

namespace gemmtune {
namespace {

// Beside a run that is longer than this, the host's cost of starting it is lost.
constexpr double kShortRunMicros = 5000;

// An event inside one of HIP's graphs tells no time, so the events stand around its launch.
class HipGraph final : public GpuGraph<hip::Api> {
 public:
  using GpuGraph::GpuGraph;

  // HIP does not promise to keep a graph's arguments for a run that is still queued.
  ~HipGraph() override {
    if (queued_) api_.StreamSynchronize(stream_);
  }

  // The events only tell the time, so they need not flush the caches.
  Status Record(const std::function<Status()>& enqueue) {
    return Capture(api_.EventCreateWithFlags, hip::kEventWithoutFence, enqueue);
  }

  Status Launch() override {
    queued_ = true;
    return GpuGraph::Launch();
  }

  StatusOr<Elapsed> Time() override {
    // An untimed run keeps the GPU busy while the host queues the timed one.
    if (last_micros_ < kShortRunMicros) GT_RETURN_IF_ERROR(Launch());
    GT_RETURN_IF_ERROR(Mark(start_));
    GT_RETURN_IF_ERROR(Launch());
    GT_RETURN_IF_ERROR(Mark(end_));
    GT_RETURN_IF_ERROR(Synchronize());
    queued_ = false;
    GT_ASSIGN_OR_RETURN(last_micros_, MicrosBetweenEvents());
    // Processes share an AMD GPU side by side, so another's work shows as spread, not as a wait.
    return Elapsed{.micros = last_micros_};
  }

 private:
  Status Mark(const GpuHandle& event) {
    return api_.Check(api_.EventRecord(event.get(), stream_), "hipEventRecord");
  }

  double last_micros_ = std::numeric_limits<double>::infinity();
  bool queued_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<DeviceContext>> MakeHipContext(Driver& driver, int ordinal) {
  GT_ASSIGN_OR_RETURN(const hip::Api* api, hip::Api::Get());
  GT_RETURN_IF_ERROR(api->Check(api->SetDevice(ordinal), "opening the GPU"));
  void* stream = nullptr;
  GT_RETURN_IF_ERROR(api->Check(api->StreamCreateWithFlags(&stream, kNonBlockingStream),
                                "hipStreamCreateWithFlags"));
  hip::StartHipBlasLt(ordinal, stream);
  return std::make_unique<GpuContext<hip::Api, HipGraph>>(*api, driver, stream);
}

}  // namespace gemmtune
