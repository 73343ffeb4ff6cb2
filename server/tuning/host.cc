#include "server/tuning/host.h"

#include <algorithm>
#include <array>
#include <future>
#include <vector>

#include "base/text.h"
#include "ops/key.h"
#include "runtime/devices.h"
#include "server/compile/compiler_choice.h"
#include "server/worker/worker.h"

namespace gemmtune {
namespace {

// The default device is the first of the first that has one.
constexpr std::array kBackends = {v1::BACKEND_CUDA, v1::BACKEND_HIP, v1::BACKEND_CPU};
constexpr double kProbeSeconds = 60;

ipc::ProbeResult FailedProbe(const Status& status) {
  ipc::ProbeResult failed;
  failed.set_device_error("the probe failed: " + MessageOf(status));
  failed.set_compiler_error(failed.device_error());
  return failed;
}

StatusOr<ipc::ProbeResult> RunProbe(const ipc::ProbeRequest& request) {
  for (int attempt = 1;; ++attempt) {
    GT_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, Worker::Start({"probe"}));
    auto answer = worker->Ask<ipc::ProbeResult>(request, {}, kProbeSeconds);
    if (answer.ok()) return answer;
    if (!worker->WasKilled() || attempt == kWorkerAttempts) return FailedProbe(answer.status());
  }
}

StatusOr<ipc::ProbeResult> ProbeBackend(v1::Backend backend, bool devices, bool compilers) {
  ipc::ProbeRequest request;
  request.set_backend(backend);
  request.set_devices(devices);
  request.set_compilers(compilers);
  return RunProbe(request);
}

ipc::ProbeResult ProbeForTriton() {
  ipc::ProbeRequest request;
  request.set_triton(true);
  const auto result = RunProbe(request);
  return result.ok() ? *result : FailedProbe(result.status());
}

ipc::ProbeResult ProbeHipCompilers() {
  const auto result = ProbeBackend(v1::BACKEND_HIP, /*devices=*/false, /*compilers=*/true);
  return result.ok() ? *result : FailedProbe(result.status());
}

std::string VersionsOf(const ipc::ProbeResult& result) {
  std::vector<std::string> versions;
  for (const ipc::Compiler& compiler : result.compilers()) versions.push_back(compiler.version());
  return fmt::to_string(fmt::join(versions, ", then "));
}

void DescribeCompilers(const ipc::ProbeResult& result, v1::BackendState& state) {
  state.set_compiler(VersionsOf(result));
  if (result.compilers().empty()) state.set_compiler_error(result.compiler_error());
}

}  // namespace

StatusOr<Host> Host::Probe() {
  std::array<std::future<StatusOr<ipc::ProbeResult>>, kBackends.size()> probes;
  for (size_t i = 0; i < kBackends.size(); ++i) {
    probes[i] = std::async(std::launch::async, ProbeBackend, kBackends[i], /*devices=*/true,
                           /*compilers=*/kBackends[i] != v1::BACKEND_HIP);
  }
  Host host;
  host.hip_compilers_ = std::async(std::launch::deferred, ProbeHipCompilers);
  host.triton_ = std::async(std::launch::deferred, ProbeForTriton);
  for (size_t i = 0; i < kBackends.size(); ++i) {
    GT_ASSIGN_OR_RETURN(const ipc::ProbeResult result, probes[i].get());
    host.backends_[kBackends[i]] = result;
    host.listing_.mutable_devices()->MergeFrom(result.devices());
    v1::BackendState& state = *host.listing_.add_backends();
    state.set_backend(kBackends[i]);
    state.set_device_error(result.device_error());
    DescribeCompilers(result, state);
  }
  if (host.listing_.devices().empty()) {
    return Failure("cannot list the devices: {}", host.backends_[v1::BACKEND_CPU].device_error());
  }
  return host;
}

v1::ListDevicesResponse Host::Survey() const {
  v1::ListDevicesResponse survey = listing_;
  for (v1::BackendState& state : *survey.mutable_backends()) {
    DescribeCompilers(CompilersOf(state.backend()), state);
  }
  if (const StatusOr<ipc::Compiler> triton = Triton(); triton.ok()) {
    survey.set_triton(fmt::format("{}, in {}", triton->version(), Printable(triton->path(), 1000)));
  } else {
    survey.set_triton_error(MessageOf(triton.status()));
  }
  return survey;
}

StatusOr<ipc::Compiler> Host::Triton() const {
  const ipc::ProbeResult& found = std::shared_future(triton_).get();
  if (found.compilers().empty()) return Unmet("{}", found.compiler_error());
  return found.compilers(0);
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

const ipc::ProbeResult& Host::CompilersOf(v1::Backend backend) const {
  // Each thread needs its own copy of the future. The result is shared.
  if (backend == v1::BACKEND_HIP) return std::shared_future(hip_compilers_).get();
  const auto found = backends_.find(backend);
  return found == backends_.end() ? ipc::ProbeResult::default_instance() : found->second;
}

StatusOr<const ipc::Compiler*> Host::CompilerFor(const v1::Device& device,
                                                 const v1::Problem& problem) const {
  return ChooseCompiler(CompilersOf(device.backend()), device, problem);
}

StatusOr<Toolchain> Host::ToolchainFor(const v1::Device& device, const v1::Problem& problem) const {
  GT_ASSIGN_OR_RETURN(const ipc::Compiler* const compiler, CompilerFor(device, problem));
  return Toolchain{.device = device, .compiler = *compiler};
}

}  // namespace gemmtune
