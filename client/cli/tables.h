// Answers for people.
#pragma once

#include <string>
#include <vector>

#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

std::string ToText(const v1::ListDevicesResponse& response);
std::string ToText(const v1::TuneResult& result);
std::string ToText(const v1::LookupResponse& response);
std::string ToText(const v1::CompileResult& result);
std::string ToText(const v1::ListWinnersResponse& response);
std::string ToText(const v1::ImportResponse& response);
std::string ToText(const v1::PruneResponse& response);

// Text from a store or a server must not reach a terminal as control codes.
std::string OneLine(std::string_view text);

using Row = std::vector<std::string>;
std::string Table(const std::vector<Row>& rows);

// "1.25x", or "-" if a time is missing.
std::string SpeedUp(double baseline_us, double time_us);

// "1 winner", "2 winners".
std::string CountOf(int64_t count, std::string_view one, std::string_view many);

}  // namespace gemmtune
