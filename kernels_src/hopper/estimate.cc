// A model of a Hopper kernel's time.
#include <algorithm>
#include <cmath>

#include "kernels_src/hopper/product_family.h"

namespace gemmtune::hopper {

double EstimateOf(const Variant& v) {
  const double sms = v.device.multiprocessors();
  const double blocks = v.TypicalUnitsAlongM() * v.UnitsAlongN() * v.ClusterSize();
  const double steps = CeilDiv(v.Steps(), v.split_k);
  const double turns = std::ceil(blocks / sms);
  const double columns = v.MmaColumns();
  const double mma =
      v.block_m * v.block_n / columns / 16 * std::max(columns / 2, 16 + columns / 4) / 1600;
  const double l2 =
      blocks * steps * 128 * (1.0 * v.block_m / v.cluster_n + 1.0 * v.block_n / v.cluster_m) / 6e6;
  const double dram =
      (v.product.TypicalRows() + v.product.batches * v.product.n) * v.KBytes() / 3e6;
  const double fill = v.StageBytes() / 80e3;
  const double latency = std::ceil(turns / v.ResidentBlocks()) * steps / v.stages;
  double sum = 0;
  for (const double t : {turns * steps * mma, l2, dram, turns * steps * fill, latency})
    sum += std::pow(t, 6);
  return (std::pow(sum, 1.0 / 6) + 1 +
          turns * v.block_m * v.block_n / 32768.0 * (v.split_k > 1 ? 3 : 1)) *
         (v.tma != 0 ? 1 : 1.3);
}

}  // namespace gemmtune::hopper
