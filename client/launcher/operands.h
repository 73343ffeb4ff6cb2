// The operands of each operation, as a call of the C API gives them.
#pragma once

#include "base/status.h"
#include "client/launcher/request.h"
#include "client/launcher/stored.h"

namespace gemmtune {

// Refuses a field that is set, though only other operations have it.
Status RefuseForeignFields(const gemmtune_problem& problem, const Request& request);

// Checks each operand, and sets its distances in the call. For a shuffle or a sum it also reads the
// fields that only that operation has. The extents must be from 0 to kLargestExtent.
Status PlaceOperands(const gemmtune_problem& problem, Purpose purpose, Request& request);

// Checks the operand that holds these weights packed.
Status PlacePackedWeights(const ProblemKey& id, v1::Slot slot, int64_t n, int64_t k,
                          gemmtune_strides strides, bool needed, Call& call);

}  // namespace gemmtune
