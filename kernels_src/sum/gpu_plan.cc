// The launches of gpu.cu, and what it is compiled with.
#include <algorithm>
#include <array>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/sum/gpu_variant.h"

namespace gemmtune::portable {
namespace {

constexpr char kPath[] = "kernels_src/sum/gpu.cu";
// HIP counts a grid's threads in 32 bits. Blocks take further tiles in turn.
constexpr int64_t kMostBlocks = int64_t{1} << 21;
constexpr int kSecondThreads = 256;

// ceil(rows / divisor) · factor, or with no divisor only the factor.
struct Count {
  int64_t factor = 1;
  int64_t divisor = 0;

  Count Times(int64_t other) const { return {factor * other, divisor}; }
  v1::Integer ToInteger() const {
    return divisor == 0 ? Constant(factor) : FromRows(divisor, factor);
  }
};

struct Digits {
  Count count;
  std::array<int64_t, 3> extents{};
  std::array<Count, 3> strides = {Count{0}, Count{0}, Count{0}};
  int size = 0;

  // Outside those that it has. Only the outermost may depend on the rows.
  void Add(Count extent, Count stride) {
    extents[size] = extent.factor;
    strides[size++] = stride;
    count = extent.Times(count.factor);
  }

  sums::Digits ToArguments() const {
    return {.count = count.ToInteger(),
            .extents = {extents[0], extents[1]},
            .strides = {strides[0].ToInteger(), strides[1].ToInteger(), strides[2].ToInteger()}};
  }
};

// One launch.
struct Pass {
  int binary = 0;
  v1::DataType type = v1::DATA_TYPE_F32;
  v1::Pointer in;
  v1::Pointer out;
  Count elements;
  Count run;
  Digits kept;
  Digits summed;
  Digits edges;
  int threads = 0;
  int team = 1;
  int targets = 1;
  int splits = 1;
  int vector = 1;
  bool inner = false;
  bool ragged = false;
  bool partial = false;
  int64_t prefetching = 0;
};

// There is at least one block for each tile that the call's targets fill.
v1::Integer BlocksOf(const Pass& pass) {
  const int64_t of_tile = int64_t{pass.threads} / pass.team * pass.targets;
  const Count& targets = pass.kept.count;
  if (targets.divisor == 0)
    return Constant(std::min(CeilDiv(targets.factor, of_tile), kMostBlocks));
  return PiecesOfRows(targets.factor, of_tile, 0, kMostBlocks);
}

void AddPass(v1::Plan& plan, const v1::Device& device, const Pass& pass) {
  v1::Launch& launch = AddGpuLaunch(plan, device, "portable_sum", pass.threads, pass.binary);
  *launch.add_grid() = BlocksOf(pass);
  *launch.add_grid() = Constant(pass.splits);
  SetCarveout(launch, v1::CARVEOUT_L1);
  if (pass.team > 1) {
    launch.set_shared_bytes(sizeof(float) * pass.threads * (pass.inner ? 1 : pass.vector));
  }
  AddParams(launch, sums::GpuParams{.in = pass.in,
                                    .out = pass.out,
                                    .elements = pass.elements.ToInteger(),
                                    .run = pass.run.ToInteger(),
                                    .kept = pass.kept.ToArguments(),
                                    .summed = pass.summed.ToArguments(),
                                    .edges = pass.edges.ToArguments(),
                                    .blocks = BlocksOf(pass),
                                    .thread_bits = Log2(pass.threads),
                                    .team_bits = Log2(pass.team),
                                    .splits = pass.splits,
                                    .partial = pass.partial,
                                    .prefetching = pass.prefetching});
}

Count ResultsOf(const Reduction& reduction) {
  if (reduction.first_summed) return {reduction.Results()};
  return {reduction.Results() / reduction.extents[0], 1};
}

Pass FirstPass(const SumVariant& variant) {
  const Reduction& reduction = variant.reduction;
  const bool partial = variant.Parts() > 1;
  Pass pass{.type = reduction.type,
            .in = PointerTo(v1::SLOT_A),
            .out = partial ? InWorkspace(0) : PointerTo(v1::SLOT_OUT),
            .elements = {reduction.Elements() / reduction.extents[0], 1},
            .run = reduction.rank == 1 ? Count{1, 1} : Count{variant.Run()},
            .threads = variant.threads,
            .team = variant.team,
            .targets = variant.targets,
            .splits = variant.splits,
            .vector = variant.vector,
            .inner = variant.Inner(),
            .ragged = variant.Ragged(),
            .partial = partial};
  if (variant.prefetch != 0) {
    pass.prefetching = CeilDiv(ResidentBlocks(variant.device, variant.threads), variant.splits);
  }

  const int last = reduction.rank - 1;
  const auto digits_of = [&](int dimension) -> Digits& {
    return reduction.IsSummed(dimension) ? pass.summed : pass.kept;
  };
  digits_of(last).Add(last == 0 ? Count{1, variant.vector} : Count{variant.VectorsOfRun()},
                      {variant.vector});
  pass.edges.Add({2 * variant.vector}, {0});
  int64_t stride = variant.Run() * variant.Fold();
  for (int dimension = last - 1; dimension >= 0; --dimension) {
    const int64_t extent = reduction.extents[dimension];
    const Count count = dimension == 0 ? Count{1, variant.Fold()} : Count{extent};
    digits_of(dimension).Add(count, {stride});
    if (variant.Inner() && reduction.IsSummed(dimension)) pass.edges.Add(count, {stride});
    stride *= extent;
  }
  return pass;
}

// It sums the columns of the partial sums, each thread in one batch if it can.
Pass SecondPass(const SumVariant& variant) {
  const Count results = ResultsOf(variant.reduction);
  const int64_t team = PowerOfTwoFrom(CeilDiv(variant.Parts(), kSumLoads));
  Pass pass{.binary = 1,
            .in = InWorkspace(0),
            .out = PointerTo(v1::SLOT_OUT),
            .elements = results.Times(variant.Parts()),
            .run = results,
            .threads = kSecondThreads,
            .team = std::min<int>(team, kSecondThreads)};
  pass.kept.Add(results, {1});
  pass.summed.Add({variant.Parts()}, results);
  return pass;
}

std::vector<Pass> PassesOf(const SumVariant& variant) {
  if (variant.Parts() == 1) return {FirstPass(variant)};
  return {FirstPass(variant), SecondPass(variant)};
}

}  // namespace

int64_t ResidentBlocks(const v1::Device& device, int threads) {
  return int64_t{device.multiprocessors()} * (kResidentThreads / threads);
}

std::vector<Source> SourcesOf(const SumVariant& variant) {
  std::vector<Source> sources;
  for (const Pass& pass : PassesOf(variant)) {
    sources.push_back(EmbeddedKernel(kPath, {{"TYPE", pass.type},
                                             {"OUT_TYPE", variant.reduction.type},
                                             {"INNER", pass.inner},
                                             {"KEPT_DIGITS", pass.kept.size},
                                             {"SUMMED_DIGITS", pass.summed.size},
                                             {"VECTOR", pass.vector},
                                             {"RAGGED", pass.ragged},
                                             {"TARGETS", pass.targets},
                                             {"WIDE", variant.wide}}));
  }
  return sources;
}

v1::Plan PlanOf(const SumVariant& variant) {
  v1::Plan plan;
  for (const Pass& pass : PassesOf(variant)) {
    AddPass(plan, variant.device, pass);
    if (pass.in.has_workspace_offset()) {
      *plan.mutable_workspace_bytes() = pass.elements.Times(sizeof(float)).ToInteger();
    }
  }
  return plan;
}

}  // namespace gemmtune::portable
