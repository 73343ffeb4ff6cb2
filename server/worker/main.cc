// gemmtune-worker: the child process of a server. See server/worker/worker.h.
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/text.h"
#include "runtime/devices.h"
#include "server/compile/compiler.h"
#include "server/compile/memory_limit.h"
#include "server/compile/triton.h"
#include "server/measure/nvml.h"
#include "server/measure/runner.h"
#include "server/worker/priority.h"
#include "server/worker/worker.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {
namespace {

constexpr size_t kLongestError = 1000;

void ProbeDevices(v1::Backend backend, ipc::ProbeResult& result) {
  if (const auto devices = ListDevices(backend); devices.ok()) {
    result.mutable_devices()->Add(devices->begin(), devices->end());
  } else {
    result.set_device_error(Printable(MessageOf(devices.status()), kLongestError));
  }
}

void ProbeCompilers(v1::Backend backend, ipc::ProbeResult& result) {
  std::vector<std::string> errors;
  for (const Compiler* compiler : CompilersOf(backend)) {
    if (const auto found = compiler->Identify(); found.ok()) {
      result.mutable_compilers()->Add(found->begin(), found->end());
    } else {
      errors.push_back(Printable(MessageOf(found.status()), kLongestError));
    }
  }
  result.set_compiler_error(fmt::to_string(fmt::join(errors, "; and ")));
}

void ProbeTriton(ipc::ProbeResult& result) {
  if (const StatusOr<ipc::Compiler> found = FindTriton(); found.ok()) {
    *result.add_compilers() = *found;
  } else {
    result.set_compiler_error(Printable(MessageOf(found.status()), kLongestError));
  }
}

StatusOr<ipc::ProbeResult> Probe(const ipc::ProbeRequest& request) {
  ipc::ProbeResult result;
  if (request.devices()) ProbeDevices(request.backend(), result);
  if (request.compilers()) ProbeCompilers(request.backend(), result);
  if (request.triton()) ProbeTriton(result);
  return result;
}

StatusOr<ipc::CompileOutput> Compile(const ipc::CompileJob& job) {
  if (job.triton()) return CompileWithTriton(job);
  const std::vector<const Compiler*> compilers = CompilersOf(job.backend());
  for (const Compiler* compiler : compilers) {
    if (compilers.size() == 1) return compiler->Compile(job);
    const auto found = compiler->Identify();
    if (found.ok() && found->front().version() == job.compiler()) return compiler->Compile(job);
  }
  return Unmet("{} is no longer installed; restart the server", job.compiler());
}

[[noreturn]] void ServeProbes(const ServerLink& server) { server.Serve<ipc::ProbeRequest>(Probe); }

[[noreturn]] void ServeLoads(const ServerLink& server) { server.Serve<v1::Device>(ReadNvmlLoad); }

[[noreturn]] void ServeCompiles(const ServerLink& server) {
  LowerPriority();
  // NVRTC frees and allocates tens of megabytes for each kernel. Keeping them saves a twentieth of
  // its time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 128 * kMiB);
  server.Serve<ipc::CompileJob>([&](const ipc::CompileJob& job) {
    server.KeepLastWords();  // A compiler in this process says there why it aborts.
    LimitMemory(job.memory_limit_bytes());
    return Compile(job);
  });
}

[[noreturn]] void ServeRuns(const ServerLink& server, DeviceId device) {
  if (device.backend == v1::BACKEND_CPU) LowerPriority();
  const StatusOr<std::unique_ptr<DeviceContext>> context = OpenContext(device);
  std::optional<Runner> runner;
  if (context.ok()) runner.emplace(**context);
  server.Serve<ipc::RunnerRequest>([&](const ipc::RunnerRequest& request) {
    return context.ok() ? runner->Handle(request) : context.status();
  });
}

// `arguments` are MODE [DEVICE] --scratch DIRECTORY. It returns only if they are wrong.
void Run(const std::vector<std::string>& arguments) {
  // The directory will be removed and the process group killed, so they must be a server's making.
  const size_t count = arguments.size();
  if (count < 3 || arguments[count - 2] != "--scratch" || getpgrp() != getpid() ||
      !Path(arguments.back()).filename().string().starts_with("gemmtune-")) {
    return;
  }
  const rlimit no_core_files{};  // Candidates are expected to crash.
  setrlimit(RLIMIT_CORE, &no_core_files);
  if (arguments[0] == "probe") ServeProbes(ServerLink(arguments.back()));
  if (arguments[0] == "monitor") ServeLoads(ServerLink(arguments.back()));
  if (arguments[0] == "compile") ServeCompiles(ServerLink(arguments.back()));
  const StatusOr<DeviceId> device = DeviceId::Parse(arguments[1]);
  if (arguments[0] == "runner" && device.ok()) ServeRuns(ServerLink(arguments.back()), *device);
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) {
  gemmtune::Run({argv + 1, argv + argc});
  std::fputs("gemmtune-worker is started by gemmtune-server; run gemmtune instead\n", stderr);
  return 2;
}
