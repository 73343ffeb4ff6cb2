// How a launcher has its server tune one range of a series.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "client/launcher/remote.h"
#include "client/launcher/series.h"
#include "client/launcher/settings.h"

namespace gemmtune {

// How much a caller wants a winner.
struct FetchOptions {
  bool tune = false;    // Tune one if none is stored.
  bool retune = false;  // Also tune if the hit is provisional, or a counterpart.
  bool wait = false;    // Return only when the attempt is over.
  bool insist = false;  // Try even if an earlier attempt failed.
  // Return only when the first lookup is over, or has taken too long.
  bool await_lookup = false;
};

// Asks for the winner of the range of `rows`, waits for it, and gives it to the series. Returns
// whether the server ran a sweep. It is a background sweep unless `options` wait.
StatusOr<bool> RequestSweep(Remote& remote, const Settings& settings, Series& series, int64_t rows,
                            FetchOptions options);

}  // namespace gemmtune
