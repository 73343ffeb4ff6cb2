// The inputs that a GEMM of prepacked weights is checked on. A layer's are made from them too.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ops/gemm_spec.h"
#include "server/measure/measure_context.h"
#include "server/measure/placement.h"

namespace gemmtune {

struct PrepackedInputs {
  std::string name;
  // The tokens and the weights are about 2 to these powers.
  int token_exponent = 0;
  int weight_exponent = 0;
  bool zero_rows = false;  // A token is all zeros, and so are the scales of a row of weights.
  // Otherwise, where a kernel may quantize the tokens, that changes none of them. The tolerance
  // then need not allow for it, and so a misplaced scale shows.
  bool tokens_need_rounding = false;

  // The first is the usual kind.
  static std::vector<PrepackedInputs> KindsFor(const GemmSpec& spec);

  // Fills the inputs at `base`, but for the row counts. Padding gets anything that a kernel must
  // ignore.
  Status Fill(MeasureContext& measure, const GemmSpec& spec, const Placement& placement,
              std::byte* base) const;

  // These two fill one operand of a GEMM, whose weights may also be plain.
  Status FillTokens(MeasureContext& measure, const GemmSpec& spec,
                    const reference::Tensor& tokens) const;
  Status FillWeights(MeasureContext& measure, const GemmSpec& spec,
                     const reference::Tensor& weights, int seed) const;

  Tolerance Accuracy(const GemmSpec& spec) const;
};

}  // namespace gemmtune
