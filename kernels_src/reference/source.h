#pragma once

#include "kernels_src/framework/family_helpers.h"
#include "ops/experts.h"

namespace gemmtune {

// The kernels that make inputs, work out the right answer and compare a candidate's with it. They
// share only the number conversions and the activations with the families. Every problem needs the
// first source, a product also the second, and a layer all three. They are apart so that a new
// format or activation waits for only a short compile.
inline std::vector<Source> CheckingSources(const v1::Problem& problem) {
  std::vector<Source> sources = {EmbeddedKernel("kernels_src/reference/elements.cu")};
  const bool experts = Experts::Of(problem).has_value();
  const std::optional<GemmSpec> spec =
      GemmSpec::Of(experts ? Experts::PartOf(problem, 0) : problem);
  if (!spec.has_value()) return sources;
  const Source multiply = EmbeddedKernel("kernels_src/reference/multiply.cu");
  sources.push_back(spec->dequantizes() ? WithFormat(multiply, spec->b) : multiply);
  if (experts || spec->fused()) {
    sources.push_back(EmbeddedKernel("kernels_src/reference/layers.cu"));
    sources.back().definitions["ACTIVATION"] = std::to_string(problem.activation());
  }
  return sources;
}

}  // namespace gemmtune
