// Memory, a stream and a clock on one device, for a program that has none of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/status.h"
#include "runtime/driver.h"

namespace gemmtune {

// Aligned to kWorkspaceAlignment, and freed with its last owner.
using DeviceMemory = std::shared_ptr<std::byte>;

struct Elapsed {
  double micros = 0;
  // How long the work was kept from the device by other processes, as far as can be told.
  double waited_micros = 0;
};

// Recorded work that can be run again and again.
class Graph {
 public:
  virtual ~Graph() = default;

  // Queues the work on its context's stream.
  virtual Status Launch() = 0;

  // Runs the work once, behind whatever is queued, and waits for it. The host's cost of starting it
  // is not counted.
  virtual StatusOr<Elapsed> Time() = 0;
};

// It belongs to the thread that opened it. After a kernel has faulted, every method fails until the
// process ends.
class DeviceContext {
 public:
  virtual ~DeviceContext() = default;

  virtual Driver& driver() = 0;
  virtual Stream stream() = 0;

  // Whether no other process can open the device while this one has it.
  virtual bool IsExclusive() const { return false; }

  virtual StatusOr<int64_t> FreeBytes() = 0;
  // RESOURCE_EXHAUSTED if there is not that much.
  virtual StatusOr<DeviceMemory> Allocate(int64_t bytes) = 0;

  // These two run behind whatever is queued, and return when the copy is done.
  Status Upload(void* target, const void* host, int64_t bytes) {
    GT_RETURN_IF_ERROR(Copy(target, host, bytes));
    return Synchronize();
  }
  Status Download(void* host, const void* source, int64_t bytes) {
    return Upload(host, source, bytes);
  }
  // Queues a copy. Either side may be the host's memory.
  virtual Status Copy(void* target, const void* source, int64_t bytes) = 0;
  virtual Status Synchronize() = 0;

  // Records what `enqueue` puts on stream(). A CPU's graph calls `enqueue` each time that it runs,
  // so whatever that refers to must outlive the graph.
  virtual StatusOr<std::unique_ptr<Graph>> Record(std::function<Status()> enqueue) = 0;
};

}  // namespace gemmtune
