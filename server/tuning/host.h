// The devices and compilers of this machine.
#pragma once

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

  const v1::ListDevicesResponse& listing() const { return listing_; }

  // The device with this id, or the default for an empty one.
  StatusOr<v1::Device> Find(const std::string& id) const;

  // That very device if it is here, or else one of its kind.
  StatusOr<v1::Device> FindLike(const v1::Device& device) const;

  // Null if the back end has none.
  const wire::Compiler* CompilerFor(v1::Backend backend) const;

  // FAILED_PRECONDITION, with the reason, if there is no compiler.
  StatusOr<Toolchain> ToolchainFor(const v1::Device& device) const;

 private:
  v1::ListDevicesResponse listing_;
  std::map<v1::Backend, wire::ProbeResult> backends_;
};

}  // namespace gemmtune
