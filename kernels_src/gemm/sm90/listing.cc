#include "kernels_src/gemm/sm90/listing.h"

#include <algorithm>
#include <tuple>

#include "kernels_src/gemm/sm90/estimate.h"

namespace gemmtune::hopper {
namespace {

// A fitted candidate is listed if it is one of the first so many, and within this factor of the
// best.
constexpr double kPromising = 1.2;
constexpr int kMostFitted = 120;
// A lower band is listed if its estimate is under this share of the usual band's. The estimates
// show half of the true gain or less, and a smaller one may not hold behind another kernel.
constexpr double kClearlyFaster = 0.98;

}  // namespace

Listing::Listing(const FamilyContext& context)
    : context_(context),
      realigns_(!context.quantized.has_value() && context.InputAlignment() < kFullAlignment) {}

void Listing::Add(Variant variant, bool standard) {
  if (variant.tma == 0 && !(variant.spec.a_k_major && variant.spec.b_k_major)) return;
  // Only one matrix can be realigned.
  if (variant.spec.parts() > 1 && (variant.tma == 0 || realigns_)) return;
  // Each half of a gated tile is whole boxes of the epilogue.
  if (variant.spec.gated && variant.ResultWidth() % (16 * variant.cluster_m) != 0) return;
  if (variant.prepacked() && !variant.SuitsPrepacked()) return;
  for (variant.realign = 0; variant.realign <= 1; ++variant.realign) {
    const bool needs_realignment = realigns_ && variant.tma != 0;
    if (variant.realign != 0 && !needs_realignment) continue;
    // It never costs time. It saves some only behind a kernel that uses PDL, which a sweep does not
    // see.
    variant.preload = variant.spec.constant_weights && variant.swapped && variant.tma != 0 &&
                      !variant.grouped() && variant.realign == 0;
    const bool runs = !needs_realignment || variant.realign != 0;
    const double estimate = EstimateOf(variant);
    if (runs && variant.SharedBytes() <= variant.target.device.shared_bytes()) {
      best_ = std::min(best_, estimate);
    } else if (!standard) {
      continue;
    }
    if (standard || estimate <= kPromising * best_)
      entries_.push_back({estimate, variant, standard});
  }
}

void Listing::AddFitted(Variant variant) {
  Add(variant, /*standard=*/false);
  if (variant.grouped() || variant.UnitsAlongN() == 1) return;
  AddSquareBands(variant);
  // Where the tokens are the larger operand, a band of one unit reads them only once.
  if (variant.spec.m <= std::max(variant.spec.n, variant.UnitRows())) return;
  variant.band = variant.UnitRows();
  Add(variant, /*standard=*/false);
}

// A GPC takes a run of neighbouring CTAs, and merges their requests for one line. So small tiles
// ask least of L2 where that run covers a square of the result.
void Listing::AddSquareBands(Variant variant) {
  const bool one_wave = variant.TypicalBlocks() <= variant.multiprocessors();
  if (!one_wave || variant.ClusterSize() > 1 || variant.TypicalUnitsAlongM() <= 2) return;
  const double usual = EstimateOf(variant);
  for (const int tiles : {2, 4, 8}) {
    variant.band = tiles * variant.block_m;
    if (EstimateOf(variant) < kClearlyFaster * usual) Add(variant, /*standard=*/false);
  }
}

bool Listing::IsPromising(const Variant& tile) const {
  return LeastEstimateOf(tile) <= kPromising * best_;
}

std::vector<Config> Listing::Configs() && {
  // A fitted candidate may be a standard one again.
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    return std::tuple(entry.estimate, entry.choices, !entry.standard);
  });
  entries_.erase(std::ranges::unique(entries_, {}, &Entry::choices).begin(), entries_.end());
  std::vector<Config> configs;
  int fitted = 0;
  for (const auto& [estimate, choices, standard] : entries_) {
    if (standard || (estimate <= kPromising * best_ && ++fitted <= kMostFitted)) {
      configs.push_back(Variant{context_, choices}.ToConfig());
    }
  }
  return configs;
}

}  // namespace gemmtune::hopper
