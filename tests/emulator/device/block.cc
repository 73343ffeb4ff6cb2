#include "tests/emulator/device/block.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "tests/emulator/device/fault.h"

namespace wave {

constexpr size_t kMostLdsBytes = 227 * 1024;

// Every `extern __shared__` array is this one. The padding keeps other memory at a distance.
asm(".pushsection .bss\n"
    ".balign 4096\n"
    ".zero 4096\n"
    ".globl wave_dynamic_lds\n"
    ".type wave_dynamic_lds, @object\n"
    "wave_dynamic_lds: .zero 524288\n"
    ".size wave_dynamic_lds, 524288\n"
    ".popsection");
extern "C" char wave_dynamic_lds[];
static_assert(kMostLdsBytes + kLdsMargin <= 524288);

namespace {

constexpr size_t kMostThreads = 1024;
constexpr size_t kMostLanes = 64;

std::array<Lane, kMostThreads> all_lanes;
Lds lds;
Lane* running = nullptr;
const Entry* kernel = nullptr;
void* const* kernel_parameters = nullptr;

void Suspend(Lane::State state) {
  running->state = state;
  running->fibre.Suspend();
}

void RunKernels() {
  while (true) {
    kernel->call(kernel_parameters);
    Suspend(Lane::State::kDone);
  }
}

// Does the collective that lanes are waiting at. False if there is none.
bool DoCollective(std::span<Lane> wave) {
  std::array<void*, kMostLanes> operands{};
  Collective collective = nullptr;
  for (Lane& lane : wave) {
    if (lane.state != Lane::State::kAtCollective) continue;
    if (collective != nullptr && lane.collective != collective) {
      Fault(fmt::format("threads {} and {} of one wave are at different cross-lane operations",
                        lane.thread - 1, lane.thread));
    }
    collective = lane.collective;
    operands[lane.place.lane] = lane.operands;
    lane.state = Lane::State::kReady;
  }
  if (collective == nullptr) return false;
  const Lane& first = wave.front();
  collective(std::span(operands).first(first.place.lanes));
  lds.OnWaveBarrier(first.thread / first.place.lanes);
  return true;
}

void RunToBarrier(std::span<Lane> wave, bool downwards) {
  do {
    for (size_t i = 0; i < wave.size(); ++i) {
      running = &wave[downwards ? wave.size() - 1 - i : i];
      if (running->state == Lane::State::kReady) running->fibre.Resume();
    }
    running = nullptr;
  } while (DoCollective(wave));
}

// As in hardware, a barrier does not wait for lanes that have returned. False if all have.
bool ReleaseBarrier(std::span<Lane> block) {
  bool any = false;
  for (Lane& lane : block) {
    if (lane.state != Lane::State::kAtBarrier) continue;
    lane.state = Lane::State::kReady;
    any = true;
  }
  lds.OnBlockBarrier();
  return any;
}

void RunBlock(std::span<Lane> block, bool downwards) {
  const size_t lanes = block.front().place.lanes;
  const size_t waves = (block.size() + lanes - 1) / lanes;
  lds.Scramble();
  do {
    for (size_t i = 0; i < waves; ++i) {
      const size_t first = (downwards ? waves - 1 - i : i) * lanes;
      RunToBarrier(block.subspan(first, std::min(lanes, block.size() - first)), downwards);
    }
  } while (ReleaseBarrier(block));
}

uint64_t Volume(const std::array<uint32_t, 3>& extents) {
  return uint64_t{extents[0]} * extents[1] * extents[2];
}

void Locate(uint64_t number, const std::array<uint32_t, 3>& extents, unsigned* index,
            unsigned* counts) {
  for (int axis = 0; axis < 3; ++axis) {
    index[axis] = number % extents[axis];
    counts[axis] = extents[axis];
    number /= extents[axis];
  }
}

}  // namespace

Lane::Lane() : fibre(RunKernels) {}

std::string& Architecture() {
  static std::string architecture;
  return architecture;
}

Lane* RunningLane() { return running; }
Lds& BlockLds() { return lds; }

void Join(Collective collective, void* operands) {
  running->collective = collective;
  running->operands = operands;
  Suspend(Lane::State::kAtCollective);
}

void Launch(const Module& module, const Entry& entry, const Geometry& geometry,
            void* const* parameters) {
  if (Volume(geometry.threads) > kMostThreads || geometry.dynamic_lds_bytes > kMostLdsBytes) {
    Fault("the block is larger than any architecture's");
  }
  kernel = &entry;
  kernel_parameters = parameters;
  const int lanes = LanesOf(Architecture());
  lds.Configure({module.lds, module.lds_end}, {wave_dynamic_lds, geometry.dynamic_lds_bytes},
                lanes);
  const std::span block = std::span(all_lanes).first(Volume(geometry.threads));
  for (size_t thread = 0; thread < block.size(); ++thread) {
    Lane& lane = block[thread];
    lane.thread = static_cast<int>(thread);
    lane.place.lane = thread % lanes;
    lane.place.lanes = lanes;
    Locate(thread, geometry.threads, lane.place.thread, lane.place.threads);
  }

  std::vector<uint64_t> numbers(Volume(geometry.blocks));
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937(geometry.order / 2));
  const bool downwards = geometry.order % 2 == 1;
  if (downwards) std::ranges::reverse(numbers);
  for (const uint64_t number : numbers) {
    for (Lane& lane : block) {
      Locate(number, geometry.blocks, lane.place.block, lane.place.blocks);
      lane.state = Lane::State::kReady;
      lane.lds_write_in_flight = false;
      lane.copies.clear();
    }
    RunBlock(block, downwards);
  }
}

const Place* wave_place() { return &running->place; }

void wave_fence() { running->lds_write_in_flight = false; }

void wave_block_barrier() {
  if (running->lds_write_in_flight) {
    Fault("s_barrier does not wait for this lane's write to LDS; it needs a release fence first");
  }
  Suspend(Lane::State::kAtBarrier);
}

}  // namespace wave
