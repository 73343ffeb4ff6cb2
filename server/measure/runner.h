// The inside of a runner process, which alone touches the device.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "base/status.h"
#include "runtime/device_context.h"
#include "runtime/executable.h"
#include "server/measure/measure_context.h"
#include "server/measure/test_case.h"
#include "server/measure/timer.h"
#include "server/worker/worker.pb.h"

namespace gemmtune {

// A candidate's failure is a Measurement, or the death of the process. An error is the sweep's.
class Runner {
 public:
  explicit Runner(DeviceContext& context) : context_(context) {}

  StatusOr<ipc::Measurement> Handle(const ipc::RunnerRequest& request);

 private:
  // Loads the checking kernels, and takes a share of the memory.
  Status Acquire(const ipc::Prepare& prepare);
  void Release();
  // RESOURCE_EXHAUSTED if others have taken so much memory that a background sweep has too much.
  Status CheckShare() const;

  // Makes the sweep's own test case and timer, unless they are there.
  Status SetUp();
  void TearDown();
  StatusOr<TestCase*> EdgeCase(int64_t rows, Packing packing, int variant);

  StatusOr<ipc::Measurement> Test(const ipc::Test& test);
  StatusOr<const Executable*> Load(const ipc::Test& test);
  StatusOr<ipc::Measurement> Perform(const ipc::Test& test, const Executable& executable);
  StatusOr<ipc::Measurement> Try(const ipc::Test& test, const Executable& executable);
  StatusOr<ipc::Measurement> CheckDirty(const ipc::Test& test, const Executable& executable);
  StatusOr<ipc::Measurement> CheckEdges(const ipc::Test& test, const Executable& executable);

  DeviceContext& context_;
  std::vector<v1::Binary> binaries_;

  // Each member from here on may refer to those above it. Where memory is ample, the sweeps of one
  // row range share the first few, since a winner's checks cost little but their references.
  bool background_ = false;
  bool memory_is_ample_ = false;
  std::optional<MeasureContext> measure_;
  std::map<std::tuple<int64_t, Packing, int>, std::unique_ptr<TestCase>> edge_cases_;

  // These belong to the current sweep.
  v1::Problem problem_;
  std::map<int, std::unique_ptr<Executable>> executables_;
  std::unique_ptr<TestCase> test_case_;
  std::unique_ptr<Timer> timer_;
};

}  // namespace gemmtune
