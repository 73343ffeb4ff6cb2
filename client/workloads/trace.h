// The GEMMs in a trace of PyTorch's profiler.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "client/workloads/json.h"
#include "client/workloads/tally.h"

namespace gemmtune {

class TraceReader {
 public:
  explicit TraceReader(Tally& tally) : tally_(tally) {}

  // Whether an event of this name is a GEMM itself, or tells what one computes.
  static bool Wants(std::string_view name);

  // The result is false once there is no use in going on.
  bool Add(const TraceEvent& event);

  // Call it after the last event.
  void Finish();

 private:
  void Count(const TraceEvent& event);

  Tally& tally_;
  // Each thread's last GEMM, which the next may turn out to be within.
  std::map<std::pair<std::string, std::string>, TraceEvent> last_;
  bool lacked_shapes_ = false;
};

}  // namespace gemmtune
