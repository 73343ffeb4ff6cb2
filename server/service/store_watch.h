#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "db/store.h"

namespace gemmtune {

// How long a lookup waits for a database. It is less than a launcher waits for the lookup.
constexpr auto kTimeToRead = std::chrono::seconds(2);

// Keeps asking whether the store can be read. Safe to call from any thread.
class StoreWatch {
 public:
  // `store` must outlive it. `on_change` is told when the store is lost, and when it is back.
  void Start(Store& store, std::function<void(bool readable)> on_change);
  void Stop() { thread_ = {}; }

  // ABORTED while the database leaves its callers waiting, so that no more of them pile up. One
  // that refuses them outright passes, as they find that out at once.
  Status CheckAnswers() const;

 private:
  std::atomic<bool> hangs_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace gemmtune
