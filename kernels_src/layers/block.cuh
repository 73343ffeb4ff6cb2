// What lets a layer's steps run on a GPU and on a CPU, where a block is one thread.
#pragma once

#include "kernels_src/layers/params.cuh"
#if defined(__CUDACC_RTC__) || defined(__HIP__)
#include "kernels_src/device/wave.cuh"
#else
#include "kernels_src/device/cpu_block.cuh"
#endif

// A thread's place in a grid of one dimension.
struct Place {
  i64 block;
  u32 thread;
  u32 threads;
  u32* shared;  // The launch's shared memory.
};

#if defined(__CUDACC_RTC__) || defined(__HIP__)

// Defines the kernel `entry`, which calls `function` with its parameters and its Place.
#define LAYER_KERNEL(entry, Params, function, threads)                                   \
  PORTABLE_KERNEL entry(const Params params) {                                           \
    portable::PdlLaunchDependents();                                                     \
    portable::PdlWait();                                                                 \
    function(params, {portable::BlockX(), portable::Thread(), static_cast<u32>(threads), \
                      portable::SharedWords()});                                         \
  }

using portable::FetchAdd;
using portable::kMostThreads;
using portable::SyncBlock;

// All of the block's threads call it. The terms are added in a fixed order.
template <typename Value>
DEVICE_FUNCTION Value SumOfBlock(Value value, const Place& place) {
  return portable::OverBlock(value, place.threads, place.shared,
                             [](Value a, Value b) { return a + b; });
}

#else

#define LAYER_KERNEL(entry, Params, function, threads)                                     \
  extern "C" void entry(const Params* params, const Block* block) {                        \
    function(Params(*params), {block->index[0], 0, 1, static_cast<u32*>(block->scratch)}); \
  }

DEVICE_FUNCTION void SyncBlock() {}

DEVICE_FUNCTION u32 FetchAdd(u32& counter, u32 amount) { return (counter += amount) - amount; }

template <typename Value>
DEVICE_FUNCTION Value SumOfBlock(Value value, const Place& /*place*/) {
  return value;
}

#endif

DEVICE_FUNCTION float Widened(u16 code) {
#ifdef __CUDACC_RTC__
  if (TYPE == kF16) return portable::WidenF16(code);
#endif
  return Number<TYPE>::ToFloat(code);
}

// Neighbouring elements of TYPE, in a row that may have any alignment. Those past its end are
// zeros.
class Run {
 public:
  static constexpr int kCount = gemmtune::layers::kRunElements;

  Run() = default;

  DEVICE_FUNCTION Run(const u8* row, u32 first, u32 end) {
    if (first >= end) return;
    const u16* const elements = reinterpret_cast<const u16*>(row) + first;
    if (IsWhole(elements, first, end)) {
      bits_ = *reinterpret_cast<const Bits*>(elements);
      return;
    }
#pragma unroll
    for (u32 i = 0; i < kCount; ++i)
      bits_.words[i / 2] |= (first + i < end ? u32{elements[i]} : 0) << i % 2 * 16;
  }

  DEVICE_FUNCTION explicit Run(const float (&values)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      bits_.words[i / 2] = RoundedPair<TYPE>(values[i], values[i + 1]);
  }

  // A row in the workspace is aligned, and padded to whole runs with anything.
  static DEVICE_FUNCTION Run InWorkspace(const u8* row, u32 first) {
    Run run;
    run.bits_ = reinterpret_cast<const Bits*>(row)[first / kCount];
    return run;
  }

  DEVICE_FUNCTION float operator[](int i) const { return Widened(Code(i)); }

  DEVICE_FUNCTION void StoreInWorkspace(u8* row, u32 first) const {
    reinterpret_cast<Bits*>(row)[first / kCount] = bits_;
  }

  DEVICE_FUNCTION void Store(u8* row, u32 first, u32 end) const {
    u16* const elements = reinterpret_cast<u16*>(row) + first;
    if (IsWhole(elements, first, end)) {
      *reinterpret_cast<Bits*>(elements) = bits_;
      return;
    }
#pragma unroll
    for (u32 i = 0; i < kCount; ++i) {
      if (first + i < end) elements[i] = Code(i);
    }
  }

 private:
  struct alignas(2 * kCount) Bits {
    u32 words[kCount / 2];
  };

  static DEVICE_FUNCTION bool IsWhole(const u16* elements, u32 first, u32 end) {
    return first + kCount <= end && reinterpret_cast<u64>(elements) % sizeof(Bits) == 0;
  }

  DEVICE_FUNCTION u16 Code(int i) const {
    return static_cast<u16>(bits_.words[i / 2] >> i % 2 * 16);
  }

  Bits bits_ = {};
};

// Calls visit(row, first column) for the block's share of a matrix's runs.
template <typename Visit>
DEVICE_FUNCTION void ForEachRun(i64 rows, u32 columns, const Place& place, Visit visit) {
  const u32 runs = (columns + Run::kCount - 1) / Run::kCount;
  for (u32 thread = place.thread; thread < gemmtune::layers::kBlockThreads;
       thread += place.threads) {
    const i64 index = place.block * gemmtune::layers::kBlockThreads + thread;
    const i64 row = index / runs;
    if (row < rows) visit(row, static_cast<u32>(index - row * runs) * Run::kCount);
  }
}

// It is zeros if there is no bias.
DEVICE_FUNCTION Run BiasOf(const u8* bias, i64 expert, u32 first, u32 columns) {
  return bias == nullptr ? Run(bias, 0, 0)
                         : Run(bias + expert * columns * sizeof(u16), first, columns);
}
