// Tuning and lookups in text, for languages that have no protobuf. See gemmtune_tune().
#pragma once

#include <string>

#include "base/status.h"
#include "client/launcher/dispatcher.h"

namespace gemmtune {

StatusOr<std::string> TuneAsJson(Dispatcher& dispatcher, const char* const* fields);
StatusOr<std::string> LookupAsJson(Dispatcher& dispatcher, const char* const* fields);

}  // namespace gemmtune
