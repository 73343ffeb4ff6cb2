#include "server/service/miss_counter.h"

#include <spdlog/spdlog.h>

#include <vector>

#include "base/sleep.h"

namespace gemmtune {
namespace {

constexpr auto kFlushInterval = std::chrono::seconds(1);
// It bounds the memory that piles up while the store is locked.
constexpr size_t kMostPending = 10'000;

}  // namespace

MissCounter::MissCounter(Store& store)
    : store_(store), flusher_([this](const std::stop_token& stop) { FlushNowAndThen(stop); }) {}

void MissCounter::Add(v1::Miss miss) {
  Key key = Key::Of(miss.device(), miss.problem(), miss.scope());
  std::tuple place(std::move(key.series), std::move(key.device), key.rows);
  const std::lock_guard lock(pending_mutex_);
  if (const auto found = pending_.find(place); found != pending_.end()) {
    found->second.set_count(found->second.count() + miss.count());
  } else if (pending_.size() < kMostPending) {
    pending_.emplace(std::move(place), std::move(miss));
  }
}

Status MissCounter::Flush() {
  const std::lock_guard flushing(flush_mutex_);
  std::vector<v1::Miss> misses;
  {
    const std::lock_guard lock(pending_mutex_);
    for (auto& [place, miss] : pending_) misses.push_back(std::move(miss));
    pending_.clear();
  }
  return misses.empty() ? OkStatus() : store_.AddMisses(misses);
}

void MissCounter::FlushNowAndThen(const std::stop_token& stop) {
  for (bool running = true; running;) {
    running = SleepFor(kFlushInterval, stop);
    if (const Status status = Flush(); !status.ok()) {
      spdlog::warn("misses went uncounted: {}", MessageOf(status));
    }
  }
}

}  // namespace gemmtune
