#include "client/launcher/settings.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "ops/kernel_versions.h"

namespace gemmtune {
namespace {

constexpr uint32_t kKnownOptionFlags = GEMMTUNE_NO_LIBRARY | GEMMTUNE_NO_LIBRARY_FALLBACK;
constexpr double kUsualRefreshSeconds = 60;
constexpr Clock::duration kShortestRefresh = std::chrono::milliseconds(10);

std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

Status CheckOptions(const gemmtune_options& options) {
  if (!TextOf(options.db).empty() && !TextOf(options.server).empty()) {
    return BadInput("db and server are both given, but a server has its own store; choose one");
  }
  if (options.on_miss < 0 || options.on_miss > GEMMTUNE_ON_MISS_ERROR) {
    return BadInput("on_miss is {}, which is no gemmtune_on_miss", options.on_miss);
  }
  if ((options.flags & ~kKnownOptionFlags) != 0) {
    return BadInput("this release does not have the flags {:#x}",
                    options.flags & ~kKnownOptionFlags);
  }
  if (options.tuning_memory_bytes < 0) {
    return BadInput("tuning_memory_bytes is {}, which is negative", options.tuning_memory_bytes);
  }
  if (std::isnan(options.refresh_seconds)) return BadInput("refresh_seconds is not a number");
  return OkStatus();
}

}  // namespace

StatusOr<Settings> Settings::From(const gemmtune_options& options) {
  GT_RETURN_IF_ERROR(CheckOptions(options));
  Settings settings;
  settings.snapshot = TextOf(options.snapshot);
  const Endpoint endpoint = {.server = TextOf(options.server),
                             .db = TextOf(options.db),
                             .credentials = {.token_file = TextOf(options.token_file),
                                             .tls_ca = TextOf(options.tls_ca),
                                             .tls_cert = TextOf(options.tls_cert),
                                             .tls_key = TextOf(options.tls_key)}};
  if (settings.snapshot.empty() || !endpoint.server.empty() || !endpoint.db.empty()) {
    settings.endpoint = endpoint;
  }
  settings.on_miss = options.on_miss;
  settings.scope.set_no_library((options.flags & GEMMTUNE_NO_LIBRARY) != 0);
  settings.library_fallback = (options.flags & GEMMTUNE_NO_LIBRARY_FALLBACK) == 0;
  GT_RETURN_IF_ERROR(SetKernelName(settings.scope, TextOf(options.kernel)));
  if (!settings.scope.kernel().empty()) {
    // Nothing may run in its place, and a launcher has no source to tune.
    settings.on_miss = GEMMTUNE_ON_MISS_ERROR;
    settings.scope.clear_no_library();
  }
  settings.tuning_memory_bytes = options.tuning_memory_bytes;
  const double refresh = options.refresh_seconds;
  settings.refresh_period =
      std::max(DurationOf(refresh == 0 ? kUsualRefreshSeconds : refresh), kShortestRefresh);
  settings.warn = [log = options.log, context = options.log_context](const std::string& message) {
    if (log != nullptr) return log(context, message.c_str());
    std::fprintf(stderr, "gemmtune: warning: %s\n", message.c_str());
  };
  return settings;
}

Clock::duration DurationOf(double seconds) {
  const std::chrono::duration<double> time(seconds);
  return seconds >= 0 && time < kForever ? std::chrono::duration_cast<Clock::duration>(time)
                                         : kForever;
}

}  // namespace gemmtune
