// A model of the kernel's time.
#include <algorithm>
#include <cmath>

#include "kernels_src/f32/variant.h"
#include "kernels_src/portable/gpu.h"
#include "kernels_src/steps/parts.h"

namespace gemmtune::f32 {

double EstimateOf(const Variant& variant) {
  const v1::Device& device = variant.target.device;
  const double load = CeilDiv(variant.Blocks(), device.multiprocessors());
  const double feeding = 1 + 1.0 / variant.thread_m + 1.0 / variant.thread_n;
  const double cycles = variant.block_m * variant.block_n * feeding / 128;
  const double bytes = (variant.block_m + variant.block_n) * kFloatBytes;
  const double each = std::hypot(cycles / 1980, bytes / 45e3);
  return 3 + load * variant.PartK() * each +
         (variant.split_k > 1 ? SumOfPartsEstimate(variant.target, variant.split_k) : 0);
}

}  // namespace gemmtune::f32
