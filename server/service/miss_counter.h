#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>

#include "db/store.h"

namespace gemmtune {

// Counts misses in memory and stores them every second, so that a lookup never waits for a writer.
// Safe to call from any thread.
class MissCounter {
 public:
  explicit MissCounter(Store& store);
  MissCounter(const MissCounter&) = delete;
  MissCounter& operator=(const MissCounter&) = delete;
  // Stores what is left.
  ~MissCounter() = default;

  // The miss must be normalized.
  void Add(v1::Miss miss);

  // Returns once everything that was added is stored. What cannot be stored is dropped.
  Status Flush();

 private:
  void FlushNowAndThen(const std::stop_token& stop);

  Store& store_;
  std::mutex flush_mutex_;
  std::mutex pending_mutex_;
  std::map<std::tuple<std::string, std::string, int64_t>, v1::Miss> pending_;
  std::jthread flusher_;
};

}  // namespace gemmtune
