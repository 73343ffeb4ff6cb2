#pragma once

#include "kernels_src/framework/family_helpers.h"

namespace gemmtune {

// The kernels that check a problem's candidates.
inline Source CheckingSource(const v1::Problem& problem) {
  Source source = EmbeddedKernel("kernels_src/reference/checking.cu");
  const std::optional<GemmSpec> spec = GemmSpec::Of(problem);
  if (!spec.has_value()) return source;
  return WithActivation(spec->dequantizes() ? WithFormat(source, spec->b) : source, *spec);
}

}  // namespace gemmtune
