// The seeded inputs that a GEMM is checked on. They follow from its operands' formats.
#pragma once

#include <cstddef>

#include "ops/gemm_spec.h"
#include "server/measure/measure_context.h"
#include "server/measure/placement.h"

namespace gemmtune {

enum class GemmInputs {
  kRandom,   // Each element, times its scale, has a variance of about one.
  kSigns,    // Elements are ±1, for formats without scales.
  kExtreme,  // E8M0 scales are huge, tiny or NaN.
};

// Fills every input at `base` but the row counts.
Status FillGemmInputs(const MeasureContext& measure, const GemmSpec& spec, GemmInputs kind,
                      const Placement& placement, std::byte* base);

}  // namespace gemmtune
