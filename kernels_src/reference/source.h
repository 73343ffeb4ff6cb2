#pragma once

#include "kernels_src/framework/family_helpers.h"
#include "ops/experts.h"

namespace gemmtune {

// The kernels that check a problem's candidates.
inline Source CheckingSource(const v1::Problem& problem) {
  Source source = EmbeddedKernel("kernels_src/reference/checking.cu");
  const bool experts = Experts::Of(problem).has_value();
  const std::optional<GemmSpec> spec =
      GemmSpec::Of(experts ? Experts::PartOf(problem, 0) : problem);
  if (!spec.has_value()) return source;
  if (experts || spec->fused()) {
    source.definitions["LAYER"] = "1";
    source.definitions["ACTIVATION"] = std::to_string(problem.activation());
  }
  return spec->dequantizes() ? WithFormat(source, spec->b) : source;
}

}  // namespace gemmtune
