#include "client/launcher/series_table.h"

#include <utility>

namespace gemmtune {

constexpr size_t kFirstSlots = 64;

SeriesTable::SeriesTable() { slots_ = &generations_.emplace_back(kFirstSlots); }

Series& SeriesTable::Insert(std::unique_ptr<Series> series) {
  const auto place = [](Slots& slots, Series& placed) {
    slots[Probe(slots, placed.id()).index].store(&placed, std::memory_order_release);
  };
  if (const size_t size = generations_.back().size(); 2 * (series_.size() + 1) > size) {
    Slots& grown = generations_.emplace_back(2 * size);
    for (const std::unique_ptr<Series>& known : series_) place(grown, *known);
    slots_.store(&grown, std::memory_order_release);
  }
  Series& inserted = *series_.emplace_back(std::move(series));
  place(generations_.back(), inserted);
  return inserted;
}

}  // namespace gemmtune
