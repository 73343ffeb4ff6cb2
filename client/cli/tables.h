// Answers for people.
#pragma once

#include <string>

#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

std::string ToText(const v1::ListDevicesResponse& response);
std::string ToText(const v1::TuneResult& result);
std::string ToText(const v1::LookupResponse& response);
std::string ToText(const v1::CompileResult& result);
std::string ToText(const v1::ListWinnersResponse& response);
std::string ToText(const v1::ImportResponse& response);

// "1 winner", "2 winners".
std::string CountOf(int64_t count, std::string_view one, std::string_view many);

}  // namespace gemmtune
