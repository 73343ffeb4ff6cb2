// A model of an Ampere plan's time.
#include <algorithm>
#include <cmath>

#include "kernels_src/ampere/variant.h"
#include "kernels_src/portable/gpu.h"
#include "kernels_src/steps/expansion.h"
#include "kernels_src/steps/parts.h"
#include "kernels_src/steps/realign.h"

namespace gemmtune::ampere {

double EstimateOf(const Variant& variant) {
  const WarpGrid grid = variant.Warps();
  const double blocks = variant.TypicalBlocks();
  const double load = std::ceil(blocks / variant.Multiprocessors());
  const double waves = std::ceil(load / variant.ResidentBlocks());
  const double steps = variant.StepsOfPart();
  const double memory = OperationOf(variant.target.problem).Cost(variant.target.problem).bytes /
                        (0.88 * variant.arch.memory_bytes);
  const double mma =
      0.5 * variant.block_m * variant.block_n * variant.StepBytes() / variant.arch.multiplications;
  const double shared = (variant.block_m * (grid.n + 1) + variant.block_n * (grid.m + 1)) *
                        variant.StepBytes() / 128.0;
  const double fill = variant.StageBytes() / (variant.HasAlignedInputs() ? 40.0 : 15.0);
  double sum = 0;
  for (const double limit :
       {memory, load * steps * mma / variant.arch.cycles,
        load * steps * shared / variant.arch.cycles, load * steps * fill / variant.arch.cycles,
        waves * steps * 0.9 / (variant.stages - 1)})
    sum += std::pow(limit, 3);
  return std::cbrt(sum) + portable::LaunchMicros(variant.target.device) + waves * 1.5 +
         (variant.mx.has_value() ? ExpansionEstimate(variant.target) : 0) +
         (variant.realign != 0 ? RealignmentEstimate(variant.target) : 0) +
         (variant.split_k > 1 ? SumOfPartsEstimate(variant.target, variant.split_k) : 0);
}

}  // namespace gemmtune::ampere
