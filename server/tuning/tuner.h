// Everything that the service does, apart from speaking gRPC and reading the store.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>

#include "base/files.h"
#include "base/status.h"
#include "db/store.h"
#include "gemmtune/v1/tuner.pb.h"
#include "kernels_src/families.h"
#include "server/compile/urgency.h"
#include "server/measure/load_monitor.h"

namespace gemmtune {

// Called on the requesting thread.
using ProgressCallback = std::function<void(const v1::Progress&)>;

struct TunerOptions {
  Families families = BuiltInFamilies();
  // How many compilers may run at once. Zero is one for each processor.
  int compilers = 0;
  // A compiler that takes longer over one binary is stopped.
  double compile_timeout_seconds = 300;
  // A compiler that needs more memory is stopped too. Zero is no limit.
  int64_t compile_memory_bytes = int64_t{8} << 30;
  // No launch gets more time, whatever its request or its problem's size asks for.
  double longest_trial_seconds = 1e7;
  // The servers of a host keep the locks here by which they take turns on a device.
  Path lock_directory = "/tmp";
  // Tells the load of every device, in place of their monitors.
  LoadReader read_load;
};

// How a job's task is tuned.
struct TaskTerms {
  Urgency urgency = Urgency::kJob;
  // Stores a new winner, in place of Store::SaveSweep and with its arguments.
  std::function<Status(const v1::Winner&, std::span<const v1::Trial>, std::span<const v1::Binary>)>
      save;
};

// INVALID_ARGUMENT if a limit is negative or no number.
Status CheckEffort(const v1::Effort& effort);

// Safe to call from any thread. Requests are taken as they came over the wire, and checked here.
class Tuner {
 public:
  // `store` must outlive the tuner.
  static StatusOr<std::unique_ptr<Tuner>> Start(Store& store, TunerOptions options);

  // Stops the sweeps in hand and every child process.
  virtual ~Tuner() = default;

  // See Host::listing and Host::Survey.
  virtual const v1::ListDevicesResponse& devices() const = 0;
  virtual v1::ListDevicesResponse Survey() const = 0;

  // The device that a lookup is about: one of the server's, or the caller's own.
  virtual StatusOr<v1::Device> Resolve(const v1::DeviceSelector& selector) const = 0;

  // Whether it would now be built from another source, or by another compiler. It is quick.
  virtual bool IsStale(const v1::Winner& winner) const = 0;

  // Whether this host has the compiler and the driver to tune on one of its devices.
  virtual Status CheckTools(const v1::Device& device) const = 0;

  // Whether this host has Triton.
  virtual Status CheckTriton() const = 0;

  // What would keep a request from being tuned on any device of this kind, as far as that is known
  // without compiling.
  virtual Status CheckRequest(const v1::TuneRequest& request, const v1::Device& device) const = 0;

  // Starts on the binaries that the request's sweep will want first, with compilers that nothing
  // else needs. It does not wait for them.
  virtual Status CompileAhead(const v1::TuneRequest& request) = 0;

  // These return CANCELLED soon after `stop` is requested.
  virtual StatusOr<v1::TuneResult> Tune(const v1::TuneRequest& request, const std::stop_token& stop,
                                        const ProgressCallback& on_progress) = 0;
  // Tune, on the calling thread and shared with no other request.
  virtual StatusOr<v1::TuneResult> TuneTask(const v1::TuneRequest& request, const TaskTerms& terms,
                                            const std::stop_token& stop,
                                            const ProgressCallback& on_progress) = 0;
  virtual StatusOr<v1::CompileResult> Compile(const v1::CompileRequest& request,
                                              const std::stop_token& stop,
                                              const ProgressCallback& on_progress) = 0;
};

}  // namespace gemmtune
