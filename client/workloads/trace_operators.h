// The operators in a trace that compute a problem themselves, unlike aten::linear around them.
#pragma once

#include <span>
#include <string_view>

#include "base/status.h"
#include "client/workloads/json.h"
#include "client/workloads/tally.h"

namespace gemmtune {

struct TracedOperator {
  std::string_view name;
  // It is null if no operation computes the operator, and `cause` then says what it takes.
  Status (*add)(const TraceEvent& event, Tally& tally) = nullptr;
  std::string_view cause;
  // Whether a tensor subclass may turn it into a quantized operator, which is then what ran.
  bool is_generic = false;
};

std::span<const TracedOperator> AtenOperators();

// These are the operators that the Python package registers.
std::span<const TracedOperator> OwnOperators();

}  // namespace gemmtune
