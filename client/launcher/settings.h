#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/numbers.h"
#include "base/status.h"
#include "client/rpc/connection.h"
#include "gemmtune/gemmtune.h"

namespace gemmtune {

// A launcher's options, checked and with their defaults filled in.
struct Settings {
  static StatusOr<Settings> From(const gemmtune_options& options);

  bool tunes_on_miss() const {
    return endpoint.has_value() &&
           (on_miss == GEMMTUNE_ON_MISS_BACKGROUND || on_miss == GEMMTUNE_ON_MISS_WAIT);
  }

  std::optional<Endpoint> endpoint;  // Empty for a launcher that has only a snapshot.
  std::string snapshot;
  int on_miss = GEMMTUNE_ON_MISS_BACKGROUND;
  v1::Scope scope;
  bool library_fallback = true;
  int64_t tuning_memory_bytes = 0;
  Clock::duration refresh_period{};
  std::function<void(const std::string&)> warn;
};

// Long enough to mean "never", and short enough to be added to the present.
constexpr Clock::duration kForever = std::chrono::hours(24 * 365 * 100);

// kForever for a negative number.
Clock::duration DurationOf(double seconds);

}  // namespace gemmtune
