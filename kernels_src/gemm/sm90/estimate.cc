// A model of a Hopper kernel's time. Its constants are a robust fit to some 49,000 times of
// candidates for 200 problems on an H100, weighted towards the fast ones. The memory's rate is an
// H200's, and L2's rate and its neighbours are fitted to 7,500 times for 22 problems on that card.
#include "kernels_src/gemm/sm90/estimate.h"

#include <algorithm>
#include <cmath>

#include "kernels_src/framework/mixed_input.h"

namespace gemmtune::hopper {
namespace {

// These are rates per microsecond.
constexpr double kCycles = 1760;
constexpr double kMemoryBytes = 4.6e6;
constexpr double kL2Bytes = 10e6;  // This is over L2's own, as the model misses some merging.
constexpr double kMultiprocessorBytes = 240e3;

// About this many CTAs with neighbouring indices run in one GPC, which merges their requests for
// the same line. They drift apart with each wave. Clusters are spread over the GPCs, and merge few.
constexpr double kNeighbours = 15;
constexpr double kDriftOfWave = 0.045;
constexpr double kMergingOfClusters = 1.43;
// The CTAs of a low last band hold the others up, so they count this much more.
constexpr double kWeightOfLastBand = 1.85;
// This share of the time in L2 is a cost even where something else sets the pace.
constexpr double kCostOfL2Traffic = 0.027;

// These are in microseconds.
constexpr double kLoadLatency = 0.91;
constexpr double kStepLatency = 0.1;
// No tile follows another sooner, however short its K. It is from one problem on an H200.
constexpr double kTileLatency = 0.62;
constexpr double kLaunch = 2.27;
constexpr double kFirstStage = 0.25 / (32 * kKiB);  // Each of its bytes costs this.
constexpr double kMulticast = 0.17;
constexpr double kSplit = 0.42;
constexpr double kFurtherWave = 1.6;  // A grid that is not persistent pays this for each.
// These are the costs of a tile of 32,768 results.
constexpr double kStore = 2.36;
constexpr double kAddingPartials = 3.36;
// Ping-pong hides all but this share of each store before the last.
constexpr double kExposedStore = 0.35;

// Times as long. These five are from single comparisons.
constexpr double kStoringLines = 0.8;
constexpr double kUnalignedStore = 2.5;
constexpr double kFillingWithoutTma = 2;
constexpr double kWithoutTma = 1.3;
constexpr double kPrecise = 1.08;

// TMA fills the tokens past the last with zeros, at a rate that all CTAs share. Other work hides
// that for a share of its own time, and a cluster's multicast halves it. These fit an H200's times.
constexpr double kZeroFillBytes = 2.5e6;
constexpr double kHiddenZeroFill = 0.22;

// Idle SMs are not all loss: they leave power and bandwidth to the others.
constexpr double kCostOfImbalance = 0.76;

// Those for quantized weights are not fitted, but come from counting instructions and bytes.
constexpr double kDequantizeLaunch = 1.5;
constexpr double kUnpackingCycles = 400;       // One warp's step takes this many of a scheduler's.
constexpr double kUnpackingLatency = 750;      // The cycles that the step takes with no other warp.
constexpr double kNarrowestMmaCycles = 16;     // This holds for rows from registers.
constexpr double kMixedStepInstructions = 30;  // A step takes these beside the dequantizing.
constexpr double kBlockScaled = 1.1;           // Times as long as a precise step.

// How a variant's tiles fall on the device.
struct Spread {
  double tiles;
  double room;   // The CTAs that the device holds at once.
  double waves;  // The tiles that follow one another in one place.
  double load;   // The tiles that an SM is charged for.

  explicit Spread(const Variant& variant) : tiles(variant.TypicalBlocks()) {
    const double all = variant.multiprocessors();
    room = variant.ClustersOfOneWave(variant.ResidentBlocks()) * variant.ClusterSize();
    const double used = room / variant.ResidentBlocks();
    waves = std::ceil(tiles / room);
    load = std::lerp(tiles / all, std::ceil(tiles / used), kCostOfImbalance);
  }
};

// A warp issues this many in one step of prepacked weights.
double MixedInstructions(const Variant& variant) {
  return DequantizingInstructions(*variant.quantized, variant.block_m) + kMixedStepInstructions;
}

// The time of a step with nothing else on the SM, where that is the dequantizing's.
double UnpackingCycles(const Variant& variant) {
  return variant.packed  ? kUnpackingLatency
         : variant.mixed ? kCyclesOfLoneInstruction * MixedInstructions(variant) *
                               variant.MultipliedWidth() / (variant.Consumers() * kMmaRows)
                         : 0;
}

// A narrow wgmma waits for shared memory, and a wide one for the tensor cores.
double CyclesOfStep(const Variant& variant) {
  const double columns = variant.MmaColumns();
  if (variant.packed) {
    const double multiplying = 4 * kPackedStepBoxes * std::max(columns / 2, kNarrowestMmaCycles);
    return variant.Consumers() * (kUnpackingCycles + multiplying);
  }
  if (variant.mixed) {
    const double multiplying = 4 * kMixedStepBoxes * std::max(columns / 2, kNarrowestMmaCycles);
    return std::hypot(MixedInstructions(variant), multiplying) * variant.MultipliedWidth() /
           kMmaRows;
  }
  const double instructions = 4 * variant.block_m * variant.MultipliedWidth() / columns / kMmaRows;
  return instructions * std::max(columns / 2, (kMmaRows + columns) / 4) *
         (variant.spec.precise ? kPrecise : 1) * (variant.block_scaled() ? kBlockScaled : 1);
}

// Each band that starts in a later wave reads the weights again.
double MemoryBytes(const Variant& variant, const Spread& spread) {
  const GemmSpec& spec = variant.spec;
  const double rows = spec.TypicalRows();
  const double bands = CeilDiv(variant.TypicalRows(), RoundUp(variant.band, variant.UnitRows()));
  const double readings =
      std::clamp(spread.tiles / spread.room / spec.TypicalBatches(), 1.0, bands);
  const double weight_rows = readings * spec.TypicalBatches() * (spec.gated ? 2 : 1) * spec.n *
                             variant.WeightStepBytes() / variant.TokenStepBytes();
  return (rows + weight_rows) * variant.KBytes() + rows * spec.n * BytesOf(spec.out_type);
}

// What one step of one CTA takes from L2, once multicast or its neighbours have shared it.
double L2BytesOfStep(const Variant& variant, const Spread& spread) {
  const double tokens =
      std::min<double>(variant.block_m, variant.spec.m) * variant.TokenStepBytes();
  const double weights = variant.block_n * variant.WeightStepBytes();
  if (variant.ClusterSize() > 1)
    return (tokens / variant.cluster_n + weights / variant.cluster_m) / kMergingOfClusters;

  const double waves = std::ceil(spread.tiles / variant.multiprocessors());
  const double neighbours = 1 + (kNeighbours - 1) / (1 + kDriftOfWave * (waves - 1));
  const auto in_band_of = [&](double height) {
    const double down = std::min(height, neighbours);
    const double across = std::min<double>((neighbours + down - 1) / down, variant.UnitsAlongN());
    return (std::max(down, neighbours / across) * tokens + across * weights) / neighbours;
  };
  const int64_t down = CeilDiv(variant.TypicalRows(), variant.block_m);
  const int64_t band = std::min(CeilDiv(variant.band, variant.block_m), down);
  const int64_t last = (down - 1) % band + 1;
  return std::lerp(in_band_of(band), in_band_of(last),
                   std::min(kWeightOfLastBand * last / down, 1.0));
}

// Limits that are close to each other add up in part, so this is their 4-norm.
double MainLoop(const Variant& variant, const Spread& spread) {
  const double steps = variant.StepsOfBlock();
  const double in_l2 = spread.tiles * steps * L2BytesOfStep(variant, spread) / kL2Bytes;
  const double filling = variant.StageBytes() * (variant.tma != 0 ? 1 : kFillingWithoutTma);
  double sum = 0;
  for (const double limit : {MemoryBytes(variant, spread) / kMemoryBytes, in_l2,
                             spread.load * steps * filling / kMultiprocessorBytes,
                             spread.load * steps * CyclesOfStep(variant) / kCycles,
                             spread.waves * steps * kLoadLatency / std::max(variant.stages - 1, 1),
                             spread.waves * steps * kStepLatency, (spread.waves - 1) * kTileLatency,
                             spread.waves * steps * UnpackingCycles(variant) / kCycles}) {
    sum += limit * limit * limit * limit;
  }
  return std::sqrt(std::sqrt(sum)) + kCostOfL2Traffic * in_l2;
}

double Epilogues(const Variant& variant, const Spread& spread) {
  const double storing = kStore * BytesOf(variant.StoredType()) / 2 / variant.split_k *
                         (variant.StoredAlignment() < kFullAlignment ? kUnalignedStore : 1) *
                         (variant.split_k == 1 && variant.StoresLines() ? kStoringLines : 1);
  const double exposed = 1 + (spread.waves - 1) * (variant.ping_pong != 0 ? kExposedStore : 1);
  return (storing + (variant.split_k > 1 ? kAddingPartials : 0)) * variant.block_m *
         variant.MultipliedWidth() / 32768 * exposed;
}

double Overheads(const Variant& variant, const Spread& spread) {
  return kLaunch + kFirstStage * variant.StageBytes() + (variant.Peers() > 1 ? kMulticast : 0) +
         (variant.split_k > 1 ? kSplit : 0) +
         (variant.persistent != 0 ? 0 : (spread.waves - 1) * kFurtherWave);
}

double ZeroFill(const Variant& variant) {
  if (variant.tma == 0 || variant.grouped() || variant.CutsLastBox()) return 0;
  const double rows =
      variant.TypicalUnitsAlongM() * variant.UnitRows() - variant.spec.TypicalRows();
  return rows * variant.UnitsAlongN() * variant.KBytes() / kZeroFillBytes /
         (variant.Peers() > 1 ? 2 : 1);
}

double OtherSteps(const Variant& variant) {
  return variant.packed ? kDequantizeLaunch : variant.Lowered().Estimate();
}

}  // namespace

double LeastEstimateOf(const Variant& tile) {
  const double steps = tile.TypicalBlocks() * tile.Steps() / tile.multiprocessors();
  return kLaunch +
         steps * std::max(CyclesOfStep(tile) / kCycles, tile.StageBytes() / kMultiprocessorBytes);
}

double EstimateOf(const Variant& variant) {
  const Spread spread(variant);
  const double micros = MainLoop(variant, spread) * (variant.tma != 0 ? 1 : kWithoutTma) +
                        Epilogues(variant, spread) + Overheads(variant, spread);
  return micros + std::max(ZeroFill(variant) - kHiddenZeroFill * micros, 0.0) + OtherSteps(variant);
}

}  // namespace gemmtune::hopper
