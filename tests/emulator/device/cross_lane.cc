#include <algorithm>

#include "tests/emulator/device/block.h"

namespace wave {
namespace {

struct Exchange {
  unsigned value = 0;
  unsigned source = 0;
  unsigned long long result = 0;
};

Exchange& ExchangeOf(void* operands) { return *static_cast<Exchange*>(operands); }

void Broadcast(std::span<void* const> lanes, unsigned long long result) {
  for (void* const lane : lanes) {
    if (lane != nullptr) ExchangeOf(lane).result = result;
  }
}

void Meet(std::span<void* const> /*lanes*/) {}

void ReadLane(std::span<void* const> lanes) {
  for (void* const lane : lanes) {
    if (lane == nullptr) continue;
    void* const source = lanes[ExchangeOf(lane).source % lanes.size()];
    ExchangeOf(lane).result = source == nullptr ? 0 : ExchangeOf(source).value;
  }
}

void ReadFirstLane(std::span<void* const> lanes) {
  const auto first = std::ranges::find_if(lanes, [](void* lane) { return lane != nullptr; });
  Broadcast(lanes, ExchangeOf(*first).value);
}

void Ballot(std::span<void* const> lanes) {
  unsigned long long votes = 0;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i] != nullptr && ExchangeOf(lanes[i]).value != 0) votes |= 1ULL << i;
  }
  Broadcast(lanes, votes);
}

unsigned long long Do(Collective collective, Exchange exchange) {
  Join(collective, &exchange);
  return exchange.result;
}

}  // namespace

void wave_barrier() { Do(Meet, {}); }
unsigned wave_read_lane(unsigned value, unsigned source) { return Do(ReadLane, {value, source}); }
unsigned wave_read_first_lane(unsigned value) { return Do(ReadFirstLane, {value}); }
unsigned long long wave_ballot(bool vote) { return Do(Ballot, {vote}); }

}  // namespace wave
