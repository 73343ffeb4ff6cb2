// A tuner's answers, out of the store and into it.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/status.h"
#include "db/store.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/tuning/candidate.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

// The stored winner that answers a normalized request, with its trials, if there is one. The
// version of a user's kernel that it finds becomes the one that the kernel's name stands for.
// `is_outdated` tells which winners should be tuned again.
StatusOr<std::optional<v1::TuneResult>> FindStored(
    Store& store, const v1::TuneRequest& request, const v1::Device& device,
    const std::function<bool(const v1::Winner&)>& is_outdated);

// Has `terms` save a sweep's winner with its binaries and trials, and returns them as the answer.
StatusOr<v1::TuneResult> StoreWinner(v1::Winner winner, std::span<const SharedBuild> builds,
                                     std::span<const Candidate> candidates, const TaskTerms& terms);

}  // namespace gemmtune
