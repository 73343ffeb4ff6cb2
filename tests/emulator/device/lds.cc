#include "tests/emulator/device/lds.h"

#include <fmt/format.h>

#include <algorithm>

#include "tests/emulator/device/abi.h"
#include "tests/emulator/device/fault.h"

namespace wave {
namespace {

const char* NameOf(Access access) {
  if (access == Access::kAtomic) return "an atomic operation";
  return access == Access::kRead ? "a read" : "a write";
}

}  // namespace

bool Lds::Part::Covers(uintptr_t address) const {
  constexpr uintptr_t kBefore = 1024;
  return memory.data() != nullptr &&
         address + kBefore - reinterpret_cast<uintptr_t>(memory.data()) <
             kBefore + memory.size() + kLdsMargin;
}

void Lds::Configure(std::span<char> fixed, std::span<char> dynamic, int lanes) {
  lanes_ = lanes;
  parts_[0].memory = fixed;
  parts_[1].memory = dynamic;
  for (Part& part : parts_) {
    part.histories.resize(std::max(part.histories.size(), part.memory.size()));
  }
}

void Lds::Scramble() {
  for (const Part& part : parts_) std::ranges::fill(part.memory, '\xFF');
  OnBlockBarrier();
}

void Lds::Check(uintptr_t address, size_t bytes, Access access, int thread, void* caller) {
  Part& part = parts_[parts_[0].Covers(address) ? 0 : 1];
  const size_t offset = address - reinterpret_cast<uintptr_t>(part.memory.data());
  if (offset >= part.memory.size() || bytes > part.memory.size() - offset) {
    Fault(fmt::format("out of bounds in LDS: {} of {} bytes at offset {} of {}", NameOf(access),
                      bytes, static_cast<int64_t>(offset), part.memory.size()));
  }
  const Touch touch{now_, caller, static_cast<int16_t>(thread),
                    static_cast<int8_t>(thread / lanes_), access};
  for (size_t i = offset; i < offset + bytes; ++i) Record(part.histories[i], touch, i);
}

inline bool Lds::Unordered(const Touch& earlier, const Touch& later) const {
  if (earlier.time < block_barrier_) return false;
  if (earlier.wave != later.wave) return true;
  return earlier.thread != later.thread && earlier.time >= wave_barriers_[later.wave];
}

inline void Lds::Record(History& history, const Touch& touch, size_t offset) const {
  const auto report = [&](const Touch& earlier) {
    Fault(fmt::format("race in LDS at offset {}: {} by thread {} at {}, then with no barrier {}",
                      offset, NameOf(earlier.access), earlier.thread, SourceOf(earlier.caller),
                      fmt::format("{} by thread {}", NameOf(touch.access), touch.thread)));
  };
  if (Unordered(history.write, touch)) {
    // The lanes of one wave may all store one value in one place, and often do.
    const bool benign = history.write.access == touch.access &&
                        (touch.access == Access::kAtomic || history.write.wave == touch.wave);
    if (!benign) report(history.write);
  }
  if (touch.access != Access::kRead) {
    if (Unordered(history.read, touch)) report(history.read);
    if (Unordered(history.other_read, touch)) report(history.other_read);
    history.write = touch;
    return;
  }
  const Touch& other = history.other_read;
  const bool keep_other = other.time >= block_barrier_ && other.wave != touch.wave;
  if (!keep_other && history.read.thread != touch.thread) history.other_read = history.read;
  history.read = touch;
}

}  // namespace wave
