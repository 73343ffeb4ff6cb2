// The devices and compilers of this machine.
#pragma once

#include <future>
#include <map>
#include <string>

#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/compile/pool.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// Immutable.
class Host {
 public:
  // Asks child processes, so that this one opens no GPU, and a driver that crashes or hangs costs
  // only its own back end.
  static StatusOr<Host> Probe();

  // It leaves out AMD's compilers and Triton, which are slow to load and seldom wanted.
  const v1::ListDevicesResponse& listing() const { return listing_; }

  // The listing with every compiler.
  v1::ListDevicesResponse Survey() const;

  // The device with this id, or the default for an empty one.
  StatusOr<v1::Device> Find(const std::string& id) const;

  // That very device if it is here, or else one of its kind.
  StatusOr<v1::Device> FindLike(const v1::Device& device) const;

  // FAILED_PRECONDITION, with the reason, if no compiler suits the device and the problem.
  StatusOr<const ipc::Compiler*> CompilerFor(const v1::Device& device,
                                             const v1::Problem& problem) const;
  StatusOr<Toolchain> ToolchainFor(const v1::Device& device, const v1::Problem& problem = {}) const;

  // FAILED_PRECONDITION, with the way out, if no Python has it.
  StatusOr<ipc::Compiler> Triton() const;

 private:
  const ipc::ProbeResult& CompilersOf(v1::Backend backend) const;

  v1::ListDevicesResponse listing_;
  std::map<v1::Backend, ipc::ProbeResult> backends_;
  std::shared_future<ipc::ProbeResult> hip_compilers_;  // Probed when first asked for.
  std::shared_future<ipc::ProbeResult> triton_;         // So is this.
};

}  // namespace gemmtune
