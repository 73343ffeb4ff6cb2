#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace gemmtune {

enum class Route { kJit, kLibrary, kFallback };

// Counts calls by route. Each processor has its own cache line, so threads do not slow each other.
class Counters {
 public:
  void Add(Route route) {
    Shard& shard = shards_[static_cast<unsigned>(sched_getcpu()) % shards_.size()];
    shard.calls[static_cast<int>(route)].fetch_add(1, std::memory_order_relaxed);
  }

  int64_t Total(Route route) const {
    int64_t total = 0;
    for (const Shard& shard : shards_) total += shard.calls[static_cast<int>(route)].load();
    return total;
  }

 private:
  struct alignas(64) Shard {
    std::array<std::atomic<int64_t>, 3> calls{};
  };

  std::array<Shard, 256> shards_;
};

}  // namespace gemmtune
