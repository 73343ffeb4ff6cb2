// A model of an Ampere plan's time. Its constants are a least-squares fit to the times of every
// candidate for some twenty problems on an H200, weighted towards the fast ones; kWidenedFp8 is
// from an H100. Other cards differ only by their entries in nvidia_arch.h.
#include <algorithm>
#include <cmath>

#include "kernels_src/framework/gpu.h"
#include "kernels_src/gemm/sm80/variant.h"

namespace gemmtune::ampere {
namespace {

// A kernel reaches these shares of a card's published figures.
constexpr double kMemoryReach = 0.895;
constexpr double kTensorReach = 0.92;

// These are rates per SM and cycle.
constexpr double kSharedBytes = 128;
constexpr double kCopiedBytes = 71;

// These are slowdown factors.
constexpr double kUnalignedCopy = 6.6;
constexpr double kWidenedFp8 = 2.2;  // This compares with a 16-bit step of as many bytes.

// These are in microseconds.
constexpr double kLoadLatency = 0.71;
constexpr double kTileLatency = 1.23;  // Finding a tile, and its first loads.
constexpr double kEpilogue = 1.51;     // 32,768 accumulators take this long.

// Limits that are close to each other add up in part.
constexpr double kSharpness = 3;

// How a variant's tiles fall on the device.
struct Spread {
  double load;   // The tiles of the busiest SM.
  double waves;  // The tiles that follow one another in one place.

  explicit Spread(const Variant& variant)
      : load(std::ceil(variant.TypicalBlocks() / variant.Multiprocessors())),
        waves(std::ceil(load / variant.ResidentBlocks())) {}
};

double MemoryBytes(const Variant& variant) {
  const GemmSpec& spec = variant.spec;
  const auto rows = static_cast<double>(spec.TypicalRows());
  const double weight_rows = 1.0 * spec.TypicalBatches() * spec.n;
  return (rows + weight_rows) * spec.k * variant.ElementBytes() +
         rows * spec.n * BytesOf(spec.out_type);
}

// This and the next two are the cycles of one step.
double Multiplying(const Variant& variant) {
  const double products = 0.5 * variant.block_m * variant.block_n * variant.StepBytes();
  return products / (kTensorReach * variant.arch.multiplications) *
         (variant.fp8() && variant.arch.widens_fp8() ? kWidenedFp8 : 1);
}

// A line is written once, and read by each warp that lies across it.
double UsingSharedMemory(const Variant& variant) {
  const WarpGrid warps = variant.Warps();
  const int lines = variant.block_m * (warps.n + 1) + variant.block_n * (warps.m + 1);
  return lines * variant.StepBytes() / kSharedBytes;
}

double Copying(const Variant& variant) {
  const auto cost = [&](v1::Slot slot) {
    return variant.LoadsOf(slot) >= Loads::kChunks ? 1 : kUnalignedCopy;
  };
  const double lines = variant.block_m * cost(v1::SLOT_A) + variant.block_n * cost(v1::SLOT_B);
  return lines * variant.StepBytes() / kCopiedBytes;
}

// Loads that pass through registers are awaited in every slice.
double StepsInFlight(const Variant& variant) {
  if (std::min(variant.LoadsOf(v1::SLOT_A), variant.LoadsOf(v1::SLOT_B)) != Loads::kElements) {
    return variant.stages - 1;
  }
  constexpr double kSliceBytes = 32;
  return kSliceBytes * variant.warps_k / variant.StepBytes();
}

double MainLoop(const Variant& variant, const Spread& spread) {
  const double steps = variant.StepsOfSplit();
  const double micros_of_cycle = spread.load * steps / variant.arch.cycles;
  double sum = 0;
  for (const double limit :
       {MemoryBytes(variant) / (kMemoryReach * variant.arch.memory_bytes),
        Multiplying(variant) * micros_of_cycle, UsingSharedMemory(variant) * micros_of_cycle,
        Copying(variant) * micros_of_cycle,
        spread.waves * steps * kLoadLatency / StepsInFlight(variant)}) {
    sum += std::pow(limit, kSharpness);
  }
  return std::pow(sum, 1 / kSharpness);
}

double Overheads(const Variant& variant, const Spread& spread) {
  const double sums = variant.AccumulatorRegisters() * variant.Threads();
  return portable::LaunchMicros(variant.target.device) + spread.waves * kTileLatency +
         spread.load * kEpilogue * sums / 32768;
}

}  // namespace

double EstimateOf(const Variant& variant) {
  const Spread spread(variant);
  return MainLoop(variant, spread) + Overheads(variant, spread) + variant.Lowered().Estimate();
}

}  // namespace gemmtune::ampere
