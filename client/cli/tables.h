// Tables for a terminal, and the words in them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gemmtune {

// Text from a store or a server must not reach a terminal as control codes.
std::string OneLine(std::string_view text);

using Row = std::vector<std::string>;
std::string Table(const std::vector<Row>& rows);

// "1.25x", or "-" if a time is missing.
std::string SpeedUp(double baseline_us, double time_us);

// "1 winner", "2 winners".
std::string CountOf(int64_t count, std::string_view one, std::string_view many);

}  // namespace gemmtune
