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

[[noreturn, gnu::noinline]] void ReportRace(size_t offset, Access first, int first_thread,
                                            void* first_caller, Access second, int second_thread) {
  Fault(fmt::format(
      "race in LDS at offset {}: {} by thread {} at {}\nand, with no barrier between, {} by thread "
      "{}",
      offset, NameOf(first), first_thread, SourceOf(first_caller), NameOf(second), second_thread));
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
  const Touch touch{caller, now_, static_cast<int16_t>(thread),
                    static_cast<int8_t>(thread / lanes_), access};
  for (size_t i = offset; i < offset + bytes; ++i) Record(part.histories[i], touch, i);
}

inline void Lds::RequireOrder(const Touch& earlier, const Touch& later, size_t offset) const {
  if (earlier.time < block_barrier_ || earlier.thread == later.thread) return;
  if (earlier.wave == later.wave) {
    // The lanes of one wave may all store one value in one place, and often do.
    const bool both_write = earlier.access == Access::kWrite && later.access == Access::kWrite;
    if (both_write || earlier.time < wave_barriers_[later.wave]) return;
  }
  ReportRace(offset, earlier.access, earlier.thread, earlier.caller, later.access, later.thread);
}

inline void Lds::Record(History& history, const Touch& touch, size_t offset) const {
  RequireOrder(history.write, touch, offset);
  for (const Access access : {Access::kRead, Access::kAtomic}) {
    Crowd& crowd = access == Access::kRead ? history.reads : history.atomics;
    if (access != touch.access) {
      RequireOrder(crowd.last, touch, offset);
      RequireOrder(crowd.other, touch, offset);
      continue;
    }
    const bool keep_other = crowd.other.time >= block_barrier_ && crowd.other.wave != touch.wave;
    if (!keep_other && crowd.last.thread != touch.thread) crowd.other = crowd.last;
    crowd.last = touch;
  }
  if (touch.access == Access::kWrite) history.write = touch;
}

}  // namespace wave
