// Answers for scripts.
#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "base/status.h"

namespace gemmtune {

// Protobuf's JSON, with the fields' own names, and with those that are zero or empty too.
StatusOr<std::string> ToJson(const google::protobuf::Message& message);

// {"error": {"code": "NOT_FOUND", "message": "..."}}.
std::string ErrorJson(const Status& error);

}  // namespace gemmtune
