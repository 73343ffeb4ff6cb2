// One candidate of the sum family on one target, and what follows from the two. gpu.cu explains
// the words.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/framework/family.h"
#include "kernels_src/sum/params.cuh"
#include "ops/sum.h"

namespace gemmtune::portable {

using sums::kSumLoads;

struct SumVariant {
  const v1::Device& device;
  Reduction reduction;

  // The parameters, which docs/internals/portable.md describes.
  int vector = 1;
  int threads = 0;
  int team = 1;
  int splits = 1;
  int targets = 1;
  int prefetch = 0;
  int wide = 0;

  int64_t Run() const { return reduction.extents[reduction.rank - 1]; }
  bool Inner() const { return reduction.IsSummed(reduction.rank - 1); }
  // A run that is the whole tensor has the call's length, which may be any.
  bool Ragged() const { return vector > 1 && (Run() % vector != 0 || reduction.rank == 1); }
  // The rows that are read as one. Each of them has partial sums of its own.
  int Fold() const { return Inner() ? 1 : vector / std::gcd(Run(), int64_t{vector}); }
  // The partial sums of each result. With more than one, there is a second launch.
  int Parts() const { return splits * Fold(); }

  int64_t VectorsOfRun() const { return std::max<int64_t>(Run() * Fold() / vector, 1); }
  int64_t Targets() const { return Inner() ? reduction.Results() : Kept() * VectorsOfRun(); }
  int64_t VectorsOfTarget() const {
    return Inner() ? reduction.Terms() / Run() * VectorsOfRun()
                   : CeilDiv(reduction.Terms(), Fold());
  }
  int64_t VectorsOfThread() const { return CeilDiv(VectorsOfTarget(), int64_t{team} * splits); }
  int64_t EdgesOfThread() const {
    const int64_t edges = Inner() && Ragged() ? reduction.Terms() / Run() * 2 * vector : 0;
    return CeilDiv(edges, int64_t{team} * splits);
  }
  int TargetsOfTile() const { return threads / team * targets; }
  int64_t Tiles() const { return CeilDiv(Targets(), TargetsOfTile()); }
  int Depth() const { return kSumLoads / targets; }
  // Every edge is masked, and no candidate is near a limit.
  static std::optional<Skip> Check() { return std::nullopt; }

 private:
  int64_t Kept() const { return reduction.Results() / Run(); }
};

// The blocks of `threads` that the device holds at once.
int64_t ResidentBlocks(const v1::Device& device, int threads);

std::vector<Source> SourcesOf(const SumVariant& variant);
v1::Plan PlanOf(const SumVariant& variant);

// Returns microseconds.
double EstimateOf(const SumVariant& variant);

}  // namespace gemmtune::portable
