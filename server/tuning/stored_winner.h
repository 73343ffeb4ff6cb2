// When a request to tune needs no sweep.
#pragma once

#include <functional>
#include <optional>

#include "base/status.h"
#include "db/store.h"
#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

// The stored winner that answers a normalized request, with its trials, if there is one. The
// version of a user's kernel that it finds becomes the one that the kernel's name stands for.
StatusOr<std::optional<v1::TuneResult>> FindStored(
    Store& store, const v1::TuneRequest& request, const v1::Device& device,
    const std::function<bool(const v1::Winner&)>& is_stale);

}  // namespace gemmtune
