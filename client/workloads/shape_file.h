#pragma once

#include <string>
#include <vector>

#include "client/workloads/workload.h"

namespace gemmtune {

// CSV with a row for each problem, a column for each field that one of them sets, and `count`.
// ReadWorkload gives the same problems back.
std::string ToShapeFile(const std::vector<CountedProblem>& problems);

}  // namespace gemmtune
