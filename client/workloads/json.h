// One pass over a JSON document, which may be a profiler's trace or a model's configuration.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "client/workloads/input.h"

namespace gemmtune {

// What matters of an event in Chrome's trace format. Numbers are kept as they were written.
struct TraceEvent {
  using Lists = std::vector<std::vector<std::string>>;

  int64_t line = 0;
  std::string name;
  std::string phase;
  std::string process;
  std::string thread;
  std::string start;
  std::string duration;
  // An element for each of the operator's inputs.
  Lists dims;
  Lists strides;
  std::vector<std::string> types;
  std::vector<std::string> values;
  // TraceReader sets this if the operator ran a GELU as a call of its own.
  bool calls_gelu = false;
};

struct JsonValue {
  int64_t line = 0;
  // One for a scalar, and those of a list of scalars. Null is "".
  std::vector<std::string> items;
};

struct JsonDocument {
  bool has_events = false;
  // What is near the root and not an event, by its path: "text_config.hidden_size".
  std::map<std::string, JsonValue> values;
  // The document as it was written. Of a long one, or one with events, this is only the start.
  std::string text;
};

// The document without its comments and trailing commas.
StatusOr<std::string> StrictJsonOf(const JsonDocument& document);

// Skips blank lines and comments, and says whether a JSON document follows.
bool AtJson(Input& input);

// Reads one document. Events go to `visit`, if `wanted` takes their name, and are not kept. If
// it returns false, the rest is not read. After an error, `input` is at the line of the fault.
StatusOr<JsonDocument> ReadJson(Input& input, bool (*wanted)(std::string_view name),
                                const std::function<bool(const TraceEvent&)>& visit);

}  // namespace gemmtune
