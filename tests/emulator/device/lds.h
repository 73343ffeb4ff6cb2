#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace wave {

enum class Access : uint8_t { kRead, kWrite, kAtomic };

// One block's local data share, and who has touched each byte of it. Two accesses race unless both
// are reads, both are atomic, or a barrier that both threads took part in lies between them. That
// does not depend on which came first, so a missing barrier is found in any order of the waves.
class Lds {
 public:
  // For a launch. Nothing may be touched in the kLdsMargin bytes after either part.
  void Configure(std::span<char> fixed, std::span<char> dynamic, int lanes);

  // For a new block. Sets every bit, as the hardware clears nothing.
  void Scramble();

  // Whether `address` is in it or near it.
  bool Covers(uintptr_t address) const {
    return parts_[0].Covers(address) || parts_[1].Covers(address);
  }

  // Faults if the access is out of bounds, or races. `caller` is a return address in the kernel.
  void Check(uintptr_t address, size_t bytes, Access access, int thread, void* caller);

  void OnBlockBarrier() { block_barrier_ = ++now_; }
  void OnWaveBarrier(int wave) { wave_barriers_[wave] = ++now_; }

 private:
  struct Touch {
    void* caller = nullptr;
    uint32_t time = 0;
    int16_t thread = 0;
    int8_t wave = 0;
    Access access{};
  };

  // Accesses of a kind that do not race with each other. If any races with a later access, one of
  // these two does.
  struct Crowd {
    Touch last;
    Touch other;  // By another thread, and from another wave if there is one.
  };

  struct History {
    Touch write;
    Crowd reads;
    Crowd atomics;
  };

  struct Part {
    std::span<char> memory;
    std::vector<History> histories;

    bool Covers(uintptr_t address) const;
  };

  void RequireOrder(const Touch& earlier, const Touch& later, size_t offset) const;
  void Record(History& history, const Touch& touch, size_t offset) const;

  std::array<Part, 2> parts_;
  int lanes_ = 0;
  uint32_t now_ = 0;  // It counts barriers.
  uint32_t block_barrier_ = 0;
  std::array<uint32_t, 32> wave_barriers_{};
};

}  // namespace wave
