// The formats that are read a line at a time: tables and logs.
#pragma once

#include <string>
#include <string_view>

#include "client/workloads/input.h"
#include "client/workloads/tally.h"

namespace gemmtune {

// Reads the rest of `input`. Returns the name of its format, or "" if no line was of any.
std::string ReadLines(Input& input, std::string_view file_name, Tally& tally);

}  // namespace gemmtune
