#include "client/workloads/trace.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "client/workloads/trace_operators.h"

namespace gemmtune {
namespace {

constexpr std::string_view kGelu = "aten::gelu_";

const TracedOperator* FindOperator(std::string_view name) {
  for (const std::span<const TracedOperator> operators : {AtenOperators(), OwnOperators()}) {
    const auto found = std::ranges::find(operators, name, &TracedOperator::name);
    if (found != operators.end()) return &*found;
  }
  return nullptr;
}

bool Encloses(const TraceEvent& outer, const TraceEvent& inner) {
  double outer_start = 0, outer_duration = 0, inner_start = 0, inner_duration = 0;
  return absl::SimpleAtod(outer.start, &outer_start) &&
         absl::SimpleAtod(outer.duration, &outer_duration) &&
         absl::SimpleAtod(inner.start, &inner_start) &&
         absl::SimpleAtod(inner.duration, &inner_duration) && inner_start > outer_start &&
         inner_start + inner_duration < outer_start + outer_duration;
}

// Under autocast, and for a tensor subclass, an operator calls what really runs. Any other inner
// call is only how PyTorch computed the outer one, such as one group of a grouped GEMM.
bool StandsFor(const TraceEvent& inner, const TraceEvent& outer) {
  return inner.name == outer.name ||
         (FindOperator(outer.name)->is_generic && !FindOperator(inner.name)->is_generic);
}

}  // namespace

bool TraceReader::Wants(std::string_view name) {
  return name == kGelu || FindOperator(name) != nullptr;
}

bool TraceReader::Add(const TraceEvent& event) {
  // Flows and the ends of spans repeat their operator's name.
  if (!event.phase.empty() && event.phase != "X" && event.phase != "B") return true;
  if (event.name == kGelu) {
    const auto outer = last_.find({event.process, event.thread});
    if (outer != last_.end() && Encloses(outer->second, event)) outer->second.calls_gelu = true;
    return true;
  }
  constexpr size_t kMostThreads = 1024;
  if (last_.size() == kMostThreads) Finish();
  const auto [entry, is_first] = last_.try_emplace({event.process, event.thread}, event);
  if (is_first) return true;
  TraceEvent& last = entry->second;
  const bool nested = Encloses(last, event);
  if (!nested) Count(last);
  if (!nested || StandsFor(event, last)) last = event;
  return !tally_.HasEnoughErrors();
}

void TraceReader::Finish() {
  for (const auto& [thread, event] : last_) Count(event);
  last_.clear();
}

void TraceReader::Count(const TraceEvent& event) {
  const TracedOperator& op = *FindOperator(event.name);
  if (op.add == nullptr) {
    tally_.LeaveOut(fmt::format("{}, which takes {}", event.name, op.cause));
  } else if (!event.dims.empty()) {
    tally_.Check(event.line, Annotate(op.add(event, tally_), event.name));
  } else if (!std::exchange(lacked_shapes_, true)) {
    tally_.Check(event.line,
                 BadInput("{} has no Input Dims; profile with record_shapes=True", event.name));
  }
}

}  // namespace gemmtune
