// The form of the server's log. See docs/monitoring.md.
#pragma once

namespace gemmtune {

enum class LogFormat {
  kText,
  kJson,  // One object on each line, whatever bytes the message holds.
};

// Sends spdlog's messages to standard error: errors alone if `quiet`, unless $SPDLOG_LEVEL says
// otherwise. Call it before starting any thread.
void StartLogging(LogFormat format, bool quiet);

}  // namespace gemmtune
