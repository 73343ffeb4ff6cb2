// One candidate of a Hopper family on one target, and what follows from the two.
#pragma once

#include <cstdint>
#include <optional>

#include "base/numbers.h"
#include "kernels_src/framework/family.h"
#include "kernels_src/framework/gemm_parts.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/gemm/sm90/params.cuh"
#include "kernels_src/steps/lowering.h"
#include "ops/gemm_spec.h"

namespace gemmtune::hopper {

// One binary serves the widths of wgmma from one multiple of this to the next. More would take too
// long to compile. Those up to the first have a binary each, which keeps their registers few.
constexpr int kWidthSpan = 32;

constexpr int kMostCluster = 8;

// The parameters, which docs/internals/hopper.md describes.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int warps = 0;
  int stages = 0;
  int split_k = 1;
  int slices = 1;
  int cluster_m = 1;
  int cluster_n = 1;
  int band = 2048;
  int persistent = 0;
  int ping_pong = 0;
  int tma = 1;
  int realign = 0;
  int preload = 0;

  static Choices From(const Config& config);
  auto operator<=>(const Choices&) const = default;
};

// What a family's tensor cores take as their rows.
enum class Rows { kTokens, kWeights, kPackedWeights, kMixedInput };

// What is known before any choice is made.
struct FamilyContext {
  const Target& target;
  GemmSpec spec;                      // The tensor cores multiply this.
  bool swapped = false;               // Swap-AB: the weights are the tensor cores' rows.
  std::optional<GemmSpec> quantized;  // It is the problem's own spec, if that is another.
  bool packed = false;  // MX weights are dequantized in registers, and not in the workspace.
  bool mixed = false;   // Prepacked weights are.

  // It refers to `target`.
  static FamilyContext Of(const Target& target, Rows rows);

  int multiprocessors() const { return target.device.multiprocessors(); }
  bool grouped() const { return spec.grouped(); }
  int64_t KBytes() const { return spec.k * BytesOf(spec.b.element); }
  bool prepacked() const { return quantized.has_value() && quantized->b.prepacked; }
  bool in_registers() const { return packed || mixed; }
  // Whether the tokens are rounded to the weights' 8 bits, and whether both then have block scales.
  bool quantizes() const { return prepacked() && BitsOf(spec.b.element) == 8; }
  bool block_scaled() const { return spec.b.has_block_scales(); }
  bool dequantizes_ahead() const {
    return quantized.has_value() && !in_registers() && !quantizes();
  }
  // These give the size of one row in a stage.
  int TokenStepBytes() const {
    return kStepBytes * (packed ? kPackedStepBoxes : mixed ? kMixedStepBoxes : 1);
  }
  int WeightStepBytes() const {
    return in_registers() ? StepElements() * BitsOf(quantized->b.element) / 8 : kStepBytes;
  }
  int StepElements() const { return TokenStepBytes() / BytesOf(spec.b.element); }
  int64_t Steps() const { return CeilDiv(KBytes(), TokenStepBytes()); }
  // Returns the least alignment of the caller's operands that are not dequantized into the
  // workspace.
  int InputAlignment() const;
  // Whether the width of each result is a multiple of `columns`.
  bool WidthsDivideBy(int columns) const;
  // The rows that a GEMM, or a group, has on average.
  int64_t TypicalRows() const { return spec.TypicalRowsOfOne(); }
};

struct Variant : FamilyContext, Choices {
  Config ToConfig() const;

  int Consumers() const { return warps / 4; }
  // Whether the consumers need the registers of a producer, which must then be a whole warpgroup.
  bool MovesRegisters() const {
    if (!swapped || AccumulatorRegisters() > 128) return true;
    return prepacked() && (Consumers() == 2 || Consumers() == 3) &&
           Registers() > RegistersAtLaunch();
  }
  // Registers are handed out for whole warpgroups, of which the producer has one too.
  int RegistersAtLaunch() const {
    return kRegisterFile / ((Consumers() + 1) * kWarpgroupThreads) / 8 * 8;
  }
  // The largest tiles would take longer to add up than a split saves, and longer to compile.
  // With swap-AB the two halves of a gated tile would go to different CTAs.
  bool CanSplit() const {
    return ping_pong == 0 && AccumulatorRegisters() <= 128 && !(swapped && spec.gated);
  }
  int ProducerThreads() const {
    return tma != 0 && !MovesRegisters() ? kTmaWarps * 32 : kWarpgroupThreads;
  }
  int Threads() const { return Consumers() * kWarpgroupThreads + ProducerThreads(); }
  int MmaColumns() const { return swapped ? block_m : block_n; }
  // Whether the binary has a main loop for every eighth column, over a span of them.
  bool HasSeveralWidths() const;
  int CompiledColumns() const {
    return HasSeveralWidths() ? RoundUp(MmaColumns(), kWidthSpan) : MmaColumns();
  }
  // The weight rows that the tensor cores multiply. A swapped tile may use fewer.
  int MultipliedWidth() const {
    return swapped ? RoundUp(block_n, Consumers() * kMmaRows) : block_n;
  }
  // The result's columns in a tile. Half of a gated tile's weight rows are the gate's, and half
  // up's.
  int ResultWidth() const { return spec.gated ? block_n / 2 : block_n; }
  int Peers() const { return cluster_m * cluster_n; }
  int ClusterSize() const { return Peers() * split_k; }

  int64_t StepsOfBlock() const { return CeilDiv(Steps(), int64_t{split_k} * slices); }

  // The kernel stores this type. With slices, it stores split-K partials.
  v1::DataType StoredType() const { return slices > 1 ? v1::DATA_TYPE_F32 : spec.out_type; }
  int StoredAlignment() const { return slices > 1 ? kFullAlignment : target.problem.align().out(); }

  // The registers in which a consumer thread keeps accumulators.
  int AccumulatorRegisters() const;
  // All that a thread of a swapped kernel needs.
  int Registers() const;
  // Whether the box that holds the last token ends with it. TMA would fill the rest with zeros,
  // which takes longer than loading it.
  bool CutsLastBox() const;
  bool StoresByTma() const;
  // Whether a swapped tile whose K is not split is stored in whole lines. See device/lines.cuh.
  bool StoresLines() const;
  // The width of the boxes in which an unswapped tile is stored.
  int StoreColumns() const;

  // See device/staged_scales.cuh.
  int64_t StageScaleBytes() const;
  int64_t StageBytes() const {
    return block_m * TokenStepBytes() + block_n * WeightStepBytes() + StageScaleBytes();
  }
  // The stages start this far into shared memory.
  int64_t FirstStage() const;
  int64_t SharedBytes() const;
  // The most stages with which `blocks` CTAs fit on an SM.
  int StagesFor(int blocks) const;
  // The CTAs that an SM holds at once.
  int ResidentBlocks() const;

  // The clusters that the device holds at once, if an SM holds `blocks` CTAs.
  int64_t ClustersOfOneWave(int blocks) const;

  // The tiles of a cluster are one unit of work.
  int64_t UnitRows() const { return int64_t{block_m} * cluster_m; }
  int64_t UnitsAlongN() const { return TilesAcross(spec, block_n * cluster_n); }
  int64_t BlocksAcross() const { return UnitsAlongN() * ClusterSize() * slices; }
  // The units along M, in all GEMMs or groups, of a call like those that are timed.
  double TypicalUnitsAlongM() const;
  // The CTAs that such a call has work for, were each to compute one tile.
  double TypicalBlocks() const { return TypicalUnitsAlongM() * BlocksAcross(); }

  // Whether the tile and its cluster suit the instructions and the scales of prepacked weights.
  bool SuitsPrepacked() const;

  Lowering Lowered() const;
  std::optional<Skip> Check() const;
  Source MakeSource() const;

 private:
  int64_t WarpStagingBytes() const;
  bool StoresVectors() const;
  int64_t OverhangBytes() const;
  bool HasRoomForPartials() const;
  int64_t PartialBytes() const;
  int BlocksThatRegistersHold() const;
};

}  // namespace gemmtune::hopper
