#pragma once

#include <string>

#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

// CSV with a column for each field that a problem sets, and `count`. The most missed comes first,
// and a problem's misses on every device and in every scope make one row.
std::string ToShapeFile(const v1::ListMissesResponse& response);

}  // namespace gemmtune
