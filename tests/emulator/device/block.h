// Runs the blocks of a launch, one at a time, with a fibre for each lane. A wave runs alone as far
// as the block's next barrier, which is as far apart as hardware may let waves drift. A lane runs
// alone as far as its wave's next collective.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>

#include "tests/emulator/device/abi.h"
#include "tests/emulator/device/fibre.h"
#include "tests/emulator/device/lds.h"
#include "tests/emulator/device/protocol.h"

namespace wave {

// An operation of a whole wave. It is given each lane's operands, or null for an inactive lane.
using Collective = void (*)(std::span<void* const> operands);

struct Lane {
  enum class State { kReady, kAtCollective, kAtBarrier, kDone };

  struct Copy {
    int group = 0;
    void* target = nullptr;
    int bytes = 0;
    std::array<char, 16> data{};
  };

  Lane();

  Place place{};
  int thread = 0;  // It counts within the block.
  State state = State::kDone;
  Collective collective = nullptr;
  void* operands = nullptr;
  bool lds_write_in_flight = false;
  std::deque<Copy> copies;  // In flight, oldest first.
  int copy_groups = 0;
  Fibre fibre;
};

// "gfx942". It is set once, before any launch.
std::string& Architecture();

void Launch(const Module& module, const Entry& entry, const Geometry& geometry,
            void* const* parameters);

// Null outside a kernel.
Lane* RunningLane();
Lds& BlockLds();

// For the running lane: returns once its wave has done `collective`.
void Join(Collective collective, void* operands);

}  // namespace wave
