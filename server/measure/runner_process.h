// The server's end of a device's runner.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "server/measure/pacer.h"
#include "server/worker/worker.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// The method by which a runner times launches on this device.
inline v1::TimingMethod TimingMethodOf(const v1::Device& device) {
  return device.backend() == v1::BACKEND_CPU ? v1::TIMING_METHOD_UNSPECIFIED
                                             : v1::TIMING_METHOD_BEHIND_ANOTHER_KERNEL;
}

// A limit for one launch that no working kernel comes near.
double DefaultLaunchTimeout(const v1::Device& device, const v1::Problem& problem);

// Keeps a process alive between sweeps that follow one another closely, and replaces one that has
// died or that a candidate may have damaged. It belongs to the sweep that holds the device.
class RunnerProcess {
 public:
  RunnerProcess(v1::Device device, LoadReader read_load)
      : device_(std::move(device)), pacer_(std::move(read_load)) {}

  // Takes the process for a sweep, and has it open the device meanwhile if it has not.
  Status Start();

  // Makes the sweep's inputs. A background sweep is paced until `is_awaited` says that another is
  // waiting for the device.
  Status Prepare(ipc::Prepare prepare, const std::stop_token& stop,
                 std::function<bool()> is_awaited);

  // `binaries` are those of the plan. Whatever the candidate does, the answer is a Measurement.
  StatusOr<ipc::Measurement> Test(const ipc::Test& test,
                                  std::span<const v1::Binary* const> binaries,
                                  const std::stop_token& stop);

  // The time that the process has worked so far, which leaves out the pacer's rests.
  double seconds_worked() const { return seconds_worked_; }

  // Ends a request's sweeps, and frees their buffers. The process, and with it the context's
  // memory, goes unless another sweep starts within `linger`.
  void Release(Clock::duration linger);

 private:
  Status EnsureRunning();
  Status EnsurePrepared(const std::stop_token& stop);
  StatusOr<ipc::Measurement> Ask(const ipc::RunnerRequest& request, const std::stop_token& stop);
  // What became of the candidate whose test lost the process with `error`.
  ipc::Measurement Lost(const Status& error) const;
  // Ends the process. The next test or sweep gets a new one.
  void Discard();

  v1::Device device_;
  Pacer pacer_;
  ipc::RunnerRequest prepare_;
  std::function<bool()> is_awaited_;
  std::unique_ptr<Worker> worker_;
  bool prepared_ = false;
  bool exclusive_ = false;
  double seconds_worked_ = 0;
  std::set<std::string> binaries_sent_;
  std::jthread reaper_;  // It has the other members to itself between Release and Start.
};

}  // namespace gemmtune
