// One candidate of the Ampere family on one target, and what follows from the two.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/framework/family.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/gemm/sm80/params.cuh"
#include "kernels_src/steps/lowering.h"
#include "ops/gemm_spec.h"

namespace gemmtune::ampere {

// The parameters, which docs/internals/ampere.md describes.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int warps = 0;
  int warps_k = 1;
  int stages = 0;
  int split_k = 1;
  int persistent = 0;
  int realign = 0;
};

// What is known before any choice is made.
struct FamilyContext {
  const Target& target;
  const NvidiaArch& arch;
  GemmSpec spec;  // The kernel multiplies this, which may be a DequantizedSpec or a QuantizedSpec.
  std::optional<GemmSpec> quantized;  // It is then the problem's own spec.

  // It refers to `target`, whose device is sm_80 or later.
  static FamilyContext Of(const Target& target);

  bool grouped() const { return spec.grouped(); }
  bool fp8() const { return spec.b.element == v1::DATA_TYPE_E4M3; }
  int ElementBytes() const { return BytesOf(spec.b.element); }
  int Multiprocessors() const { return target.device.multiprocessors(); }
  // The rows that a GEMM, or a group, has on average.
  int64_t TypicalRows() const { return spec.TypicalRowsOfOne(); }
};

// How many warps lie along each side of a tile.
struct WarpGrid {
  int m = 1;
  int n = 1;
  int k = 1;
};

struct Variant : FamilyContext, Choices {
  int Threads() const { return warps * kWarpThreads; }
  int StepBytes() const { return block_k * ElementBytes(); }
  WarpGrid Warps() const;

  Loads LoadsOf(v1::Slot slot) const;
  bool HasAlignedInputs() const;

  // The registers in which a thread keeps accumulators.
  int AccumulatorRegisters() const { return block_m * block_n * Warps().k / Threads(); }

  int64_t StageBytes() const { return int64_t{block_m + block_n} * StepBytes(); }
  int64_t SharedBytes() const;
  // Long rings are for tiles whose pace memory sets.
  int MostStages() const { return block_m <= 32 ? 8 : 4; }
  // The most stages with which `blocks` CTAs fit on an SM.
  int StagesFor(int blocks) const;
  // This assumes the shortest ring. The kernel is compiled to leave registers for as many.
  int MostResidentBlocks() const;
  // The CTAs that an SM holds at once.
  int ResidentBlocks() const;

  // Each K split but the last has this many steps.
  int64_t StepsOfSplit() const { return CeilDiv(CeilDiv(spec.k, block_k), split_k); }
  int64_t TilesAlongN() const { return CeilDiv(spec.n, block_n); }
  // The CTAs that a typical call has work for, were each to compute one K split of one tile.
  double TypicalBlocks() const {
    return spec.TypicalTilesAlongM(block_m) * TilesAlongN() * split_k;
  }

  Lowering Lowered() const {
    if (quantized.has_value() && fp8()) return {target, Lowering::Ahead::kQuantize, split_k};
    return {target, Lowering::AheadFor(quantized.has_value(), realign != 0), split_k};
  }
  std::optional<Skip> Check() const;
  Source KernelSource() const;
};

// These are defined in candidates.cc, estimate.cc and plan.cc.
std::vector<Choices> ListCandidates(const FamilyContext& context);
double EstimateOf(const Variant& variant);
std::vector<Source> SourcesOf(const Variant& variant);
v1::Plan PlanOf(const Variant& variant);

}  // namespace gemmtune::ampere
