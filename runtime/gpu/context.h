// What the contexts of CUDA and HIP share. An `Api` is cuda::Api or hip::Api.
#pragma once

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "runtime/device_context.h"
#include "runtime/gpu/api.h"

namespace gemmtune {

// A captured graph, and the two events that time it.
template <typename Api>
class GpuGraph : public Graph {
 public:
  GpuGraph(const Api& api, Stream stream) : api_(api), stream_(stream) {}

  // `create_event` is the vendor's function for that, and `flags` its second argument.
  Status Capture(int (*create_event)(void**, unsigned), unsigned flags,
                 const std::function<Status()>& enqueue) {
    for (GpuHandle* event : {&start_, &end_}) {
      void* made = nullptr;
      GT_RETURN_IF_ERROR(api_.Check(create_event(&made, flags), "creating an event"));
      event->reset(made);
    }
    GT_RETURN_IF_ERROR(
        api_.Check(api_.StreamBeginCapture(stream_, kThreadLocalCapture), "beginning a capture"));
    Status status = enqueue();
    void* graph = nullptr;
    status.Update(api_.Check(api_.StreamEndCapture(stream_, &graph), "ending a capture"));
    captured_.reset(graph);
    GT_RETURN_IF_ERROR(status);
    void* executable = nullptr;
    status =
        api_.Check(api_.GraphInstantiateWithFlags(&executable, graph, 0), "instantiating a graph");
    executable_.reset(executable);
    return status;
  }

  Status Launch() override {
    return api_.Check(api_.GraphLaunch(executable_.get(), stream_), "launching a graph");
  }

 protected:
  Status Synchronize() { return api_.Check(api_.StreamSynchronize(stream_), "the GPU"); }

  StatusOr<double> MicrosBetweenEvents() const {
    float millis = 0;
    GT_RETURN_IF_ERROR(
        api_.Check(api_.EventElapsedTime(&millis, start_.get(), end_.get()), "reading the events"));
    return millis * 1e3;
  }

  const Api& api_;
  Stream stream_;
  GpuHandle start_{nullptr, api_.EventDestroy};
  GpuHandle end_{nullptr, api_.EventDestroy};
  GpuHandle captured_{nullptr, api_.GraphDestroy};
  GpuHandle executable_{nullptr, api_.GraphExecDestroy};
};

// `VendorGraph` is a GpuGraph with the method Record.
template <typename Api, typename VendorGraph>
class GpuContext final : public DeviceContext {
 public:
  GpuContext(const Api& api, Driver& driver, Stream stream, bool exclusive = false)
      : api_(api), driver_(driver), stream_(stream, api.StreamDestroy), exclusive_(exclusive) {}

  Driver& driver() override { return driver_; }
  Stream stream() override { return stream_.get(); }
  bool IsExclusive() const override { return exclusive_; }

  StatusOr<int64_t> FreeBytes() override {
    size_t free = 0;
    size_t total = 0;
    GT_RETURN_IF_ERROR(api_.Check(api_.MemGetInfo(&free, &total), "reading the free memory"));
    return static_cast<int64_t>(free);
  }

  StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    void* memory = nullptr;
    GT_RETURN_IF_ERROR(api_.Check(api_.Malloc(&memory, std::max<int64_t>(bytes, 1)),
                                  "allocating " + FormatBytes(bytes)));
    return DeviceMemory(static_cast<std::byte*>(memory), api_.Free);
  }

  Status Copy(void* target, const void* source, int64_t bytes) override {
    return bytes <= 0 ? OkStatus()
                      : api_.Check(api_.Copy(target, source, bytes, stream()), "copying");
  }

  Status Synchronize() override { return api_.Check(api_.StreamSynchronize(stream()), "the GPU"); }

  StatusOr<std::unique_ptr<Graph>> Record(std::function<Status()> enqueue) override {
    auto graph = std::make_unique<VendorGraph>(api_, stream());
    GT_RETURN_IF_ERROR(graph->Record(enqueue));
    return graph;
  }

 private:
  const Api& api_;
  Driver& driver_;
  GpuHandle stream_;
  bool exclusive_;
};

}  // namespace gemmtune
