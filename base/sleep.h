#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "base/numbers.h"

namespace gemmtune {

// Returns false, as soon as `stop` is requested, or true after `time`.
inline bool SleepFor(Clock::duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace gemmtune
