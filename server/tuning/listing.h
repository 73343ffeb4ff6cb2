// Lists a problem's candidates, and says why when none of them will do.
#pragma once

#include <span>
#include <vector>

#include "base/status.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// It is closed if it cannot run, and otherwise has its estimate.
Candidate MakeCandidate(const Family& family, Config config, const Target& target);

// At most `most` candidates that are within the scope and can run: the library's, and then the
// others in the order of their estimates.
std::vector<Candidate> Shortlist(const Families& families, const Target& target,
                                 const v1::Scope& scope, size_t most);

// Every candidate within a normalized scope, and the library's default even if it is outside. Those
// that cannot run are closed, and the rest have their estimates. INVALID_ARGUMENT if the scope
// names no parameter, and FAILED_PRECONDITION if there are no candidates.
StatusOr<std::vector<Candidate>> ListCandidates(const Families& families, const Target& target,
                                                const v1::Scope& scope);

// FAILED_PRECONDITION, with a count and an example of each way in which the candidates failed.
Status NothingRuns(std::span<const Candidate> candidates, const Target& target);

}  // namespace gemmtune
