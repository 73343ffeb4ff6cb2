// The server's end of a device's runner.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <utility>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "server/worker/worker.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// RESOURCE_EXHAUSTED if the problem cannot be checked within the device's memory, or within
// `limit_bytes` if that is not zero. One that passes may still not fit in what is free.
Status CheckFits(const v1::Device& device, const v1::Problem& problem, int64_t limit_bytes);

// A limit for one launch that no working kernel comes near.
double DefaultLaunchTimeout(const v1::Device& device, const v1::Problem& problem);

// Keeps a process alive from one sweep to the next, and replaces one that a candidate has killed or
// may have damaged. It belongs to the sweep that holds the device.
class RunnerProcess {
 public:
  explicit RunnerProcess(v1::Device device) : device_(std::move(device)) {}

  // Has the process open the device in the background, if it has not.
  Status Start();

  // Begins a sweep.
  Status Prepare(wire::Prepare prepare, const std::stop_token& stop);

  // `binaries` are those of the plan. Whatever the candidate does, the answer is a Measurement.
  StatusOr<wire::Measurement> Test(wire::Test test, std::span<const v1::Binary* const> binaries,
                                   const std::stop_token& stop);

  // Ends the sweep, and frees the device's memory.
  void Release();

  // Ends the process. The next test or sweep gets a new one.
  void Discard();

 private:
  Status EnsurePrepared(const std::stop_token& stop);
  StatusOr<wire::Measurement> Ask(const wire::RunnerRequest& request, const std::stop_token& stop);

  v1::Device device_;
  wire::RunnerRequest prepare_;
  std::unique_ptr<Worker> worker_;
  bool prepared_ = false;
  std::set<std::string> binaries_sent_;
};

}  // namespace gemmtune
