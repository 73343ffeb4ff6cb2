// What a GPU family leaves to the shared steps:
//
//   [gather] -> [dequantize | quantize | realign] -> GEMM -> [reduce]
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "kernels_src/device/gemm_params.cuh"
#include "kernels_src/framework/family.h"
#include "kernels_src/steps/realign.h"

namespace gemmtune {

struct Lowering {
  enum class Ahead { kNothing, kDequantize, kQuantize, kRealign };
  // It appends the family's own launches, which read `inputs` and write `out`.
  using AddGemm = absl::FunctionRef<void(v1::Plan& plan, const Inputs& inputs, const View& out)>;

  const Target& target;
  Ahead ahead = Ahead::kNothing;
  // With more than one, the GEMM writes that many split-K partials, in f32 and without the bias.
  int partials = 1;
  int own_binaries = 1;  // The family's binaries come first in the plan.

  static Ahead AheadFor(bool dequantize, bool realign) {
    return dequantize ? Ahead::kDequantize : realign ? Ahead::kRealign : Ahead::kNothing;
  }

  // The time of the steps, in microseconds.
  double Estimate() const;
  // `own` starts with the GEMM. The activation goes to it, or with partials to the reduce step.
  std::vector<Source> Sources(std::vector<Source> own) const;
  v1::Plan Plan(AddGemm add_gemm) const;
};

// These are the arguments of a GEMM between the steps. With `partials` it gets no bias.
GemmParams GemmParamsOf(const GemmSpec& spec, const Inputs& inputs = {},
                        const View& out = View::Of(v1::SLOT_OUT), bool partials = false);

// No call in the problem's row range has more tiles of `block_m` rows, over all its matrices.
double MostTilesAlongM(const GemmSpec& spec, int64_t block_m);

// Counts `across` for each tile of `block_m` rows that a call may have, up to `cap` if that is set.
v1::Integer ForEachTileAlongM(const GemmSpec& spec, int64_t block_m, int64_t across,
                              int64_t cap = 0);

}  // namespace gemmtune
