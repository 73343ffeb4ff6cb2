// One candidate of the f32 family on one target, and what follows from the two.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/gemm/simt/params.cuh"
#include "kernels_src/steps/lowering.h"
#include "ops/gemm_spec.h"

namespace gemmtune::f32 {

constexpr int kFloatBytes = 4;
constexpr int kVectorBytes = 16;

// The parameters, which docs/internals/f32.md describes. All but the last are compiled into the
// binary.
struct Choices {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int thread_m = 0;
  int thread_n = 0;
  int slices = 1;
  int stages = 0;
  int resident = 1;
  int transpose_a = 1;
  int transpose_b = 1;
  int split_k = 1;
};

inline constexpr auto kParameters = ParametersOf<Choices>({
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"block_k", &Choices::block_k},
    {"thread_m", &Choices::thread_m},
    {"thread_n", &Choices::thread_n},
    {"slices", &Choices::slices},
    {"stages", &Choices::stages},
    {"resident", &Choices::resident},
    {"transpose_a", &Choices::transpose_a},
    {"transpose_b", &Choices::transpose_b},
    {"split_k", &Choices::split_k},
});

// One operand's part of a tile, as Side in device/settings.cuh.
struct Side {
  int rows = 0;
  int own_rows = 0;
  bool source_k_major = false;
  bool k_major = false;  // This is its layout in a stage.
  bool aligned = false;  // It is copied 16 bytes at a time.
};

struct Variant : Choices {
  const Target& target;
  GemmSpec spec;

  Variant(const Target& of, const Choices& choices)
      : Choices(choices), target(of), spec(*GemmSpec::Of(of.problem)) {}

  Side A() const;
  Side B() const;
  int Threads() const { return block_m / thread_m * (block_n / thread_n) * slices; }
  int64_t SharedBytes() const;

  // One CTA covers this much of K, in whole steps.
  int64_t SplitDepth() const { return RoundUp(CeilDiv(spec.k, split_k), block_k); }
  // Each tile along M takes this many CTAs.
  int64_t BlocksAcross() const { return CeilDiv(spec.n, block_n) * spec.batches * split_k; }
  int64_t Blocks() const { return CeilDiv(spec.m, block_m) * BlocksAcross(); }
  // Counts the CTAs at the end of the range of rows.
  int64_t MostBlocks() const;
  // The CTAs that an SM holds at once.
  int ResidentBlocks() const;

  Lowering Lowered() const { return {.target = target, .partials = split_k}; }
  std::optional<Skip> Check() const;
};

// Best estimate first.
std::vector<Choices> ListChoices(const Target& target);

std::vector<Source> SourcesOf(const Variant& variant);
v1::Plan PlanOf(const Variant& variant);

// Returns microseconds.
double EstimateOf(const Variant& variant);

}  // namespace gemmtune::f32
