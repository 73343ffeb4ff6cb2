#pragma once

#include <absl/hash/hash.h>

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "client/launcher/series.h"

namespace gemmtune {

// A hash table that only grows. Find writes nothing, so any number of threads may call it at any
// time. The other methods are for one thread at a time.
class SeriesTable {
 public:
  SeriesTable();

  // Null if it is not there.
  Series* Find(const SeriesId& id) const {
    return Probe(*slots_.load(std::memory_order_acquire), id).series;
  }

  // No series with its id may be there.
  Series& Insert(std::unique_ptr<Series> series);

  std::span<const std::unique_ptr<Series>> all() const { return series_; }

 private:
  // A power of two of them, at most half full.
  using Slots = std::vector<std::atomic<Series*>>;

  struct Probed {
    size_t index;
    Series* series;
  };

  // The slot that holds `id`, or the free one where it belongs.
  static Probed Probe(const Slots& slots, const SeriesId& id) {
    const std::string_view bytes(reinterpret_cast<const char*>(&id), sizeof(id));
    for (size_t step = absl::Hash<std::string_view>()(bytes);; ++step) {
      const size_t index = step & (slots.size() - 1);
      Series* const series = slots[index].load(std::memory_order_acquire);
      if (series == nullptr || series->id() == id) return {index, series};
    }
  }

  std::atomic<const Slots*> slots_;
  std::deque<Slots> generations_;  // A reader may still be in an outgrown one.
  std::vector<std::unique_ptr<Series>> series_;
};

}  // namespace gemmtune
