// Messages as scripts see them.
#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>

#include <string>

#include "base/status.h"

namespace gemmtune {

enum class JsonSpacing { kIndented, kCompact };

// Protobuf's JSON, with the fields' own names, and with those that are zero or empty too.
inline StatusOr<std::string> ToJson(const google::protobuf::Message& message,
                                    JsonSpacing spacing = JsonSpacing::kIndented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = spacing == JsonSpacing::kIndented;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return Failure("cannot write JSON: {}", status.ToString());
  return json;
}

}  // namespace gemmtune
