#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>

#include "base/status.h"
#include "db/store.h"

namespace gemmtune {

// What LookUp would answer, serialized, if the winner of this very key serves. It passes the stored
// bytes on, as parsing and serializing a plan cost more than all the rest of a lookup. `is_stale`
// sees only the winner's device, scope, sources and compiler.
StatusOr<std::optional<std::string>> FindExactAnswer(
    Store& store, const v1::Device& device, const v1::Problem& problem, const v1::Scope& scope,
    absl::FunctionRef<bool(const v1::Winner&)> is_stale);

}  // namespace gemmtune
