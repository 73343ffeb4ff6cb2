// The stand-in's streams, events and graphs. Times are those of the emulation.
#include <tuple>
#include <utility>

#include "tests/emulator/hip/runtime.h"

using namespace gemmtune;
using namespace gemmtune::stand_in;

struct ihipEvent_t {
  int device = 0;
  int records_waiting = 0;
  std::optional<Clock::time_point> time;
};

struct ihipGraph {
  int device = 0;
  std::vector<Work> work;
};

struct hipGraphExec : ihipGraph {};

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned int flags) {
  const Call call;
  call.Require(flags == hipStreamDefault || flags == hipStreamNonBlocking, "the flags are unknown");
  *stream = call.Adopt(ihipStream_t{ThisThread().device, flags == hipStreamDefault});
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  const Call call;
  call.Require(!call.Find(stream)->capture.has_value(), "the stream is being captured");
  std::ignore = call.Finish(*stream);
  return call.Destroy(stream);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  const Call call;
  call.Require(!call.Stream(stream).capture.has_value(), "the stream is being captured");
  call.RequireNoCapture();
  return call.Finish(call.Stream(stream));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  const Call call;
  call.Require(stream != nullptr, "the null stream cannot be captured");
  call.Require(!call.Find(stream)->capture.has_value(), "the stream is being captured");
  stream->capture = Capture{mode, std::this_thread::get_id()};
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  const Call call;
  std::optional<Capture> capture = std::exchange(call.Find(stream)->capture, std::nullopt);
  call.Require(capture.has_value(), "the stream is not being captured");
  call.Require(
      capture->mode == hipStreamCaptureModeRelaxed || capture->thread == std::this_thread::get_id(),
      "the thread that began the capture must end it");
  *graph = call.Adopt(ihipGraph{stream->device, std::move(capture->work)});
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  const Call call;
  if (stream == nullptr && call.CapturesBlockingStream()) {
    return Call::Fail(hipErrorStreamCaptureImplicit);
  }
  *status = call.Stream(stream).capture.has_value() ? hipStreamCaptureStatusActive
                                                    : hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, ThisThread().capture_mode);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  const Call call;
  call.Require((flags & hipEventDisableTiming) == 0, "the stand-in has only events for timing");
  *event = call.Adopt(ihipEvent_t{ThisThread().device});
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) { return Call().Destroy(event); }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const Call call;
  call.Require(!call.Stream(stream).capture.has_value(), "a captured event holds no time");
  call.Require(call.Find(event)->device == call.Stream(stream).device,
               "the event and the stream must be one device's");
  ++event->records_waiting;
  return call.Enqueue(stream, [kept = call.Find(event)] {
    --kept->records_waiting;
    kept->time = Clock::now();
    return OkStatus();
  });
}

hipError_t hipEventElapsedTime(float* millis, hipEvent_t start, hipEvent_t end) {
  const Call call;
  if (call.Find(start)->records_waiting + call.Find(end)->records_waiting > 0) {
    return hipErrorNotReady;
  }
  call.Require(start->time.has_value() && end->time.has_value(), "both events must be recorded");
  *millis = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  const Call call;
  call.Require(flags == 0, "the stand-in has no flags for graphs");
  *executable = call.Adopt(hipGraphExec{*call.Find(graph)});
  return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  const Call call;
  call.Require(call.Find(executable)->device == ThisThread().device,
               "the graph must be the current device's");
  return call.Enqueue(stream, [kept = call.Find(executable)]() -> Status {
    for (const Work& work : kept->work) GT_RETURN_IF_ERROR(work());
    return OkStatus();
  });
}

hipError_t hipGraphDestroy(hipGraph_t graph) { return Call().Destroy(graph); }

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return Call().Destroy(executable); }
