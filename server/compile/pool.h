// Compiling in parallel, in child processes, and at most once.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "db/store.h"
#include "kernels_src/framework/family.h"
#include "server/compile/urgency.h"
#include "server/worker/worker.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// One binary, made or on its way. Its compiler is stopped when nobody holds it any more.
class Build {
 public:
  ~Build() { unwanted_.request_stop(); }

  bool done() const { return done_; }

  // These are for a build that is done. The error says why there is no binary, and is
  // RESOURCE_EXHAUSTED where the kernel or its compiler is past a limit.
  const StatusOr<Compilation>& result() const { return result_; }
  bool from_store() const { return from_store_; }
  // It failed for an outside cause, each time that it was tried. The source may well compile.
  bool had_accident() const { return absl::IsUnavailable(result_.status()); }

 private:
  friend class CompilePool;

  void Finish(StatusOr<Compilation> result);

  std::stop_source unwanted_;
  StatusOr<Compilation> result_;
  bool from_store_ = false;
  std::atomic<bool> done_ = false;
};

using SharedBuild = std::shared_ptr<const Build>;

// Compilers, and what they compile for.
struct Toolchain {
  v1::Device device;
  ipc::Compiler compiler;
  ipc::Compiler triton;  // It is set only for a user's Triton kernel.

  const ipc::Compiler& CompilerFor(const Source& source) const {
    return source.triton ? triton : compiler;
  }
};

// Safe to call from any thread. Workers start when there is work, and end after a long rest.
class CompilePool {
 public:
  // The limits are for one binary. A `memory_bytes` of zero is none.
  CompilePool(Store& store, int size, double timeout_seconds, int64_t memory_bytes = 0)
      : store_(store),
        size_(size),
        timeout_seconds_(timeout_seconds),
        memory_bytes_(memory_bytes) {}

  int size() const { return size_; }

  // It stands for everything that the binary depends on.
  std::string KeyOf(const Toolchain& toolchain, const Source& source);

  // The build that is in hand or in the store, or null.
  SharedBuild Find(const std::string& key);

  // The same, but it starts one if there is none. Builds start by the greatest urgency with which
  // they were requested, and then in the order of their requests.
  SharedBuild Request(const Toolchain& toolchain, const Source& source,
                      Urgency urgency = Urgency::kRequest);

  // Waits until `ready`, which is asked whenever a build is done, or until the stop or the
  // deadline.
  void Wait(const std::function<bool()>& ready, const std::stop_token& stop,
            Clock::time_point deadline);

 private:
  struct Task {
    std::string key;
    Urgency urgency = Urgency::kRequest;
    ipc::CompileJob job;
    std::weak_ptr<Build> build;
    std::stop_token unwanted;
  };

  // The build may still be queued. The caller holds the mutex.
  void Hasten(const std::string& key, Urgency urgency);
  void Work(const std::stop_token& closing);
  StatusOr<Compilation> Compile(const Task& task, std::unique_ptr<Worker>& worker,
                                const std::stop_token& closing);
  // ABORTED if the compiler crashed, and UNAVAILABLE for an outside cause.
  StatusOr<ipc::CompileOutput> Attempt(const ipc::CompileJob& job, std::unique_ptr<Worker>& worker,
                                       const std::stop_token& stop) const;

  Store& store_;
  const int size_;
  const double timeout_seconds_;
  const int64_t memory_bytes_;

  std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable_any finished_;
  std::map<std::string, std::pair<std::string, std::string>> texts_;  // Name to text and its hash.
  std::map<std::string, std::weak_ptr<Build>> in_hand_;
  std::deque<Task> queue_;
  size_t idle_ = 0;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace gemmtune
