// The loop that keeps one device busy with jobs' tasks.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>

#include "db/queue.h"
#include "server/jobs/log_once.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

struct WorkOptions {
  // Zero for every job.
  int64_t only_job = 0;
  // Whether it takes the jobs that carry a user's kernel.
  bool allow_kernels = false;
  // How long a task stays with a server that has fallen silent.
  Queue::Duration lease = std::chrono::seconds(30);
  // It is off because compilers disturb a CPU's times.
  bool compile_ahead_for_cpu = false;
};

// It works on a thread of its own, and waits out a database that is down. When it goes, it stops
// the sweep in hand and gives that task back.
class DeviceWorker {
 public:
  // `store` and `tuner` must outlive it.
  DeviceWorker(Store& store, Tuner& tuner, const v1::Device& device, const WorkOptions& options);

  const LeaseHolder& holder() const { return holder_; }

  // Lets several stop at once.
  void RequestStop() { thread_.request_stop(); }

  // Lets it end after the task in hand.
  void Drain() { no_more_.request_stop(); }
  bool has_ended() const { return has_ended_; }

 private:
  void Work(const std::stop_token& stop);
  // Returns false if the attempt failed in a way that may be this host's fault.
  bool Attempt(const Lease& lease, const std::stop_token& stop);
  StatusOr<v1::TuneResult> Tune(const Lease& lease, const std::stop_token& stop);
  void KeepLease(const Lease& lease, const std::stop_source& lost, const std::stop_token& done);
  void CompileAhead(const std::stop_token& stop);

  // Makes a call that ends a lease, for as long as the store is out of reach. CANCELLED if the
  // lease is no more.
  Status EndLease(const std::function<StatusOr<bool>()>& call, const std::stop_token& stop);

  Queue queue_;
  Tuner& tuner_;
  const WorkOptions options_;
  const LeaseHolder holder_;
  LogOnce store_trouble_;
  std::stop_source no_more_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace gemmtune
