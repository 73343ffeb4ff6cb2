#pragma once

#include <algorithm>

#include "base/numbers.h"

namespace gemmtune {

// While one lives, this thread's calls to a store are ABORTED rather than wait for PostgreSQL
// beyond its time. It is for reads: a write that is given up may still be committed.
class ReadDeadline {
 public:
  explicit ReadDeadline(Clock::duration time) : outer_(current_) {
    current_ = std::min(outer_, Clock::now() + time);
  }
  ReadDeadline(const ReadDeadline&) = delete;
  ReadDeadline& operator=(const ReadDeadline&) = delete;
  ~ReadDeadline() { current_ = outer_; }

  // The end of time if there is none.
  static Clock::time_point Current() { return current_; }

 private:
  static inline thread_local Clock::time_point current_ = Clock::time_point::max();

  Clock::time_point outer_;
};

}  // namespace gemmtune
