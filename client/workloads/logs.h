// The logs that give a GEMM a line. All of them are column-major.
#pragma once

#include <optional>
#include <string_view>

#include "base/status.h"
#include "client/workloads/tally.h"
#include "client/workloads/values.h"

namespace gemmtune {

// Each returns nothing for a line that is not of its format, and an error for one that is, but is
// damaged. A time stamp or a rank may stand before what the library wrote.
std::optional<Status> ReadTunableOpLine(std::string_view line, Tally& tally);
std::optional<Status> ReadCublasLtLine(std::string_view line, Tally& tally);
std::optional<Status> ReadHipblasLtBenchLine(std::string_view line, Tally& tally);
std::optional<Status> ReadHipblasLtProfileLine(std::string_view line, Tally& tally);

// A call by the names of hipblaslt-bench's arguments, which all of hipBLASLt's formats share.
Status AddHipblasLtCall(const Record& call, Tally& tally);

constexpr std::string_view kUntypedNote = "rows that name no type are read as bf16";

}  // namespace gemmtune
