// A model of the time of gpu.cu.
#include <algorithm>
#include <cmath>

#include "kernels_src/framework/gpu.h"
#include "kernels_src/sum/gpu_variant.h"

namespace gemmtune::portable {
namespace {

// What one multiprocessor can load in a microsecond, when the others leave it the bandwidth.
constexpr double kMostBytesOfMultiprocessor = 80e3;
// What a stretch of neighbouring bytes costs beyond its length.
constexpr double kBytesOfJump = 12;
constexpr double kWaveBytes = 512;

// Instructions of a thread.
constexpr double kSetUp = 80;
constexpr double kOfTarget = 40;
constexpr double kOfLoad = 8;
constexpr double kOfRaggedLoad = 13;
constexpr double kOfEdge = 22;

// These are in microseconds.
constexpr double kStartOfBlock = 0.3;
constexpr double kHiddenByPrefetch = 0.3;

// Limits that are close to each other add up in part.
constexpr double kSharpness = 4;

// The bytes that neighbouring threads read in one stretch.
double StretchBytes(const SumVariant& variant) {
  const int neighbours = variant.Inner() ? variant.team : variant.threads / variant.team;
  const double vector_bytes = variant.vector * BytesOf(variant.reduction.type);
  // Past the end of a run, the next threads go on with the next run or with the next target.
  const bool goes_on = variant.reduction.rank <= 2;
  if (goes_on && neighbours >= variant.VectorsOfRun()) return kWaveBytes;
  // Otherwise the same threads may go on, within a batch.
  if (goes_on && variant.Inner() && variant.VectorsOfThread() <= 2) return kWaveBytes / 2;
  return std::min(std::min<int64_t>(neighbours, variant.VectorsOfRun()) * vector_bytes, kWaveBytes);
}

// A thread's first edge is not in one.
double EdgeBatches(const SumVariant& variant) {
  return CeilDiv(std::max<int64_t>(variant.EdgesOfThread() - 1, 0), variant.Depth());
}

double InstructionsOfThread(const SumVariant& variant, double batches) {
  const double results = variant.Inner() ? 1 : variant.vector;
  const double load = (variant.Ragged() ? kOfRaggedLoad : kOfLoad) + variant.vector;
  return kSetUp + kSumLoads * (batches * load + EdgeBatches(variant) * kOfEdge) +
         variant.targets * (kOfTarget + 2 * results * std::log2(2 * variant.team));
}

double SecondLaunch(const SumVariant& variant, double bandwidth) {
  if (variant.Parts() == 1) return 0;
  const double bytes = 2.0 * sizeof(float) * variant.Parts() * variant.reduction.Results();
  return LaunchMicros(variant.device) + kLoadMicros + bytes / bandwidth;
}

}  // namespace

double EstimateOf(const SumVariant& variant) {
  const Reduction& reduction = variant.reduction;
  const double multiprocessors = variant.device.multiprocessors();
  const double bandwidth = multiprocessors * kBytesPerMicroAndMultiprocessor;
  const double blocks = static_cast<double>(variant.Tiles()) * variant.splits;
  const double load = std::ceil(blocks / multiprocessors);  // The blocks of the busiest.
  const double waves = std::ceil(blocks / ResidentBlocks(variant.device, variant.threads));
  const double batches = CeilDiv(variant.VectorsOfThread(), variant.Depth());
  const double bytes =
      BytesOf(reduction.type) * (reduction.Elements() * (1 + kBytesOfJump / StretchBytes(variant)) +
                                 static_cast<double>(reduction.Results()));
  const double instructions = load * variant.threads * InstructionsOfThread(variant, batches);

  double sum = 0;
  for (const double limit :
       {bytes / bandwidth, load * bytes / blocks / kMostBytesOfMultiprocessor,
        instructions / kIntegerLanes / kCyclesPerMicro,
        waves * (kStartOfBlock + (batches + EdgeBatches(variant)) * kLoadMicros)}) {
    sum += std::pow(limit, kSharpness);
  }
  return LaunchMicros(variant.device) + std::pow(sum, 1 / kSharpness) +
         SecondLaunch(variant, bandwidth) - (variant.prefetch != 0 ? kHiddenByPrefetch : 0);
}

}  // namespace gemmtune::portable
