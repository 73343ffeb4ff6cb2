// One candidate of the AMD family on one target, and what follows from the two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/steps/lowering.h"
#include "ops/amd_arch.h"
#include "ops/gemm_spec.h"

namespace gemmtune::amd {

// The side of a matrix instruction's tile of accumulators.
constexpr int kFragmentRows = 16;

// The parameters, which docs/internals/amd_kernels.md describes.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int warps = 0;
  int stages = 2;
  int lds_buffers = 1;
  int split_k = 1;
  int persistent = 0;
  int band = 1024;
  int chiplets = 1;

  bool operator==(const Choices&) const = default;
};

inline constexpr auto kParameters = ParametersOf<Choices>({
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"block_k", &Choices::block_k},
    {"warps", &Choices::warps},
    {"stages", &Choices::stages},
    {"lds_buffers", &Choices::lds_buffers},
    {"split_k", &Choices::split_k},
    {"persistent", &Choices::persistent},
    {"band", &Choices::band},
    {"chiplets", &Choices::chiplets},
});

// What is known before any choice is made.
struct FamilyContext {
  const Target& target;
  const v1::Device& device;
  const AmdArch& arch;
  GemmSpec spec;  // The kernel multiplies this, which is a DequantizedSpec if `lowered`.
  bool lowered = false;

  // It refers to `target`, whose architecture is one of kAmdArchs.
  static FamilyContext Of(const Target& target);

  Lowering Lowered() const { return {target, Lowering::AheadFor(lowered, /*realign=*/false)}; }

  bool mx() const { return spec.b.has_block_scales(); }
  bool grouped() const { return spec.grouped(); }
  bool is_radeon() const { return arch.wave_size == 32; }
  bool has_scaled_mfma() const { return arch.name == "gfx950"; }
  // The rows that a GEMM, or a group, has on average.
  int64_t TypicalRows() const { return spec.TypicalRowsOfOne(); }
};

struct Variant : FamilyContext, Choices {
  int Threads() const { return warps * arch.wave_size; }
  // The waves stand in a grid that makes each one's part of the tile as square as it can be.
  int WavesM() const;
  int WavesN() const { return warps / WavesM(); }
  int FragmentsM() const { return block_m / WavesM() / kFragmentRows; }
  int FragmentsN() const { return block_n / WavesN() / kFragmentRows; }

  // What LDS holds and the matrix unit reads.
  v1::DataType MmaType() const;
  bool Dequantizes() const { return MmaType() != spec.b.element; }
  // The elements of K that are in a buffer of LDS at once.
  int SliceK() const;
  // The slices that a thread's registers have room for.
  int SlicesHeld() const { return std::max(stages - 1, 1) * block_k / SliceK(); }
  int64_t LdsBytes() const { return lds_buffers * BufferBytes(SliceK()); }
  // The registers that a thread needs, roughly.
  int Registers() const;
  // The blocks that a compute unit holds at once.
  int ResidentBlocks() const;

  int64_t Steps() const { return CeilDiv(spec.k, block_k); }
  int64_t TilesAlongN() const { return CeilDiv(spec.n, block_n); }
  // The tiles of a call like those that are timed.
  double TypicalTiles() const { return spec.TypicalTilesAlongM(block_m) * TilesAlongN(); }
  // The most that any call which the plan holds for can have.
  double MostTiles() const;
  // The workspace that a tile takes.
  int64_t PartialsBytes() const {
    return split_k > 1 ? int64_t{4} * block_m * block_n * split_k : 0;
  }

  std::optional<Skip> Check() const;
  Source MakeSource() const;

 private:
  int64_t BufferBytes(int slice_k) const;
};

// The default comes first.
std::vector<Choices> CandidatesOf(const FamilyContext& context);

inline std::vector<Source> SourcesOf(const Variant& variant) {
  return variant.Lowered().Sources({variant.MakeSource()});
}
v1::Plan PlanOf(const Variant& variant);

// Returns microseconds.
double EstimateOf(const Variant& variant);

}  // namespace gemmtune::amd
