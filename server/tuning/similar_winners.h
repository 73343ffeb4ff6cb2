// What earlier sweeps suggest for a new one.
#pragma once

#include <span>

#include "db/store.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// Sets `won_nearby` on the few candidates that won the problems most like the target's, on its kind
// of device. The problem's own winner is the nearest, so tuning again does not lose it.
void MarkSimilarWinners(Store& store, const Target& target, const v1::Scope& scope,
                        std::span<Candidate> candidates);

}  // namespace gemmtune
