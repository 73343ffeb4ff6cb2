// The parts of a winner as the page, the CSV and the terminal all write them.
#pragma once

#include <string>
#include <vector>

#include "gemmtune/v1/winner.pb.h"
#include "ops/operation.h"

namespace gemmtune {

// "block_m=64", "stages=4", by name.
std::vector<std::string> SettingsOf(const google::protobuf::Map<std::string, int32_t>& config);

// "--set stages=3,4 --no-library", or empty for the scope of all candidates.
std::string FlagsOf(const v1::Scope& scope);

// Those of "stale", "noisy" and "partial" that apply.
std::vector<std::string> MarksOf(const v1::Winner& winner);

// `text`, made printable if it is not UTF-8. A file's name need not be, and a protobuf string must.
std::string AsUtf8(const std::string& text);

// Zero for a problem that only a later release has.
Work WorkOf(const v1::Winner& winner);

}  // namespace gemmtune
