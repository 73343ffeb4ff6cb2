#include "server/tuning/host.h"

#include <algorithm>
#include <array>
#include <future>
#include <vector>

#include "base/text.h"
#include "client/runtime/devices.h"
#include "ops/key.h"
#include "ops/names.h"
#include "server/worker/worker.h"

namespace gemmtune {
namespace {

// The default device is the first of the first that has one.
constexpr std::array kBackends = {v1::BACKEND_CUDA, v1::BACKEND_CPU};
constexpr double kProbeSeconds = 60;

StatusOr<wire::ProbeResult> ProbeBackend(v1::Backend backend) {
  GT_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, Worker::Start({"probe"}));
  wire::ProbeRequest request;
  request.set_backend(backend);
  const auto answer = worker->Ask<wire::ProbeResult>(request, {}, kProbeSeconds);
  if (answer.ok()) return answer;
  wire::ProbeResult failed;
  failed.set_device_error("the probe failed: " + MessageOf(answer.status()));
  failed.set_compiler_error(failed.device_error());
  return failed;
}

}  // namespace

StatusOr<Host> Host::Probe() {
  std::array<std::future<StatusOr<wire::ProbeResult>>, kBackends.size()> probes;
  for (size_t i = 0; i < kBackends.size(); ++i) {
    probes[i] = std::async(std::launch::async, ProbeBackend, kBackends[i]);
  }
  Host host;
  for (size_t i = 0; i < kBackends.size(); ++i) {
    GT_ASSIGN_OR_RETURN(const wire::ProbeResult result, probes[i].get());
    host.backends_[kBackends[i]] = result;
    host.listing_.mutable_devices()->MergeFrom(result.devices());
    v1::BackendState& state = *host.listing_.add_backends();
    state.set_backend(kBackends[i]);
    state.set_device_error(result.device_error());
    if (!result.compilers().empty()) state.set_compiler(result.compilers(0).version());
    state.set_compiler_error(result.compiler_error());
  }
  if (host.listing_.devices().empty()) {
    return Failure("cannot list the devices: {}", host.backends_[v1::BACKEND_CPU].device_error());
  }
  return host;
}

StatusOr<v1::Device> Host::Find(const std::string& id) const {
  if (id.empty()) return listing_.devices(0);
  GT_ASSIGN_OR_RETURN(const DeviceId parsed, DeviceId::Parse(id));
  std::vector<std::string> ids;
  for (const v1::Device& device : listing_.devices()) {
    if (device.id() == parsed.ToString()) return device;
    ids.push_back(device.id());
  }
  const auto backend = backends_.find(parsed.backend);
  const std::string cause = backend == backends_.end() ? "this release has no such back end"
                                                       : backend->second.device_error();
  return Unmet("there is no device {}{}{}; use {}, or a server that has one", parsed.ToString(),
               cause.empty() ? "" : ": ", cause, fmt::join(ids, " or "));
}

StatusOr<v1::Device> Host::FindLike(const v1::Device& device) const {
  const v1::Device* alike = nullptr;
  for (const v1::Device& own : listing_.devices()) {
    if (DeviceKey(own) != DeviceKey(device)) continue;
    if (alike == nullptr || own.uuid() == device.uuid()) alike = &own;
  }
  if (alike != nullptr) return *alike;
  return Unmet("the server has no device like {} to tune on", Quoted(DeviceKey(device)));
}

const wire::Compiler* Host::CompilerFor(v1::Backend backend) const {
  const auto found = backends_.find(backend);
  const bool has_one = found != backends_.end() && !found->second.compilers().empty();
  return has_one ? &found->second.compilers(0) : nullptr;
}

StatusOr<Toolchain> Host::ToolchainFor(const v1::Device& device) const {
  if (const wire::Compiler* compiler = CompilerFor(device.backend())) {
    return Toolchain{.device = device, .compiler = *compiler};
  }
  return Unmet("there is no compiler for {}: {}", device.arch(),
               backends_.at(device.backend()).compiler_error());
}

}  // namespace gemmtune
