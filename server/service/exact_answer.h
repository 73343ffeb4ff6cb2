#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>

#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// The serialized LookupResponse for the winner that is stored under the very key asked for. Nothing
// if its needs are not met or it is damaged, which LookUp explains. It passes the stored bytes on,
// as parsing and serializing a plan cost more than all the rest of a lookup. `is_stale` sees only
// the winner's device, scope, sources and compiler.
std::optional<std::string> ExactAnswer(std::string stored, const v1::Device& device,
                                       const v1::Problem& problem,
                                       absl::FunctionRef<bool(const v1::Winner&)> is_stale);

}  // namespace gemmtune
