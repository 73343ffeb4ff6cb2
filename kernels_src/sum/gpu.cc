// The candidates of gpu.cu.
#include <algorithm>
#include <set>

#include "kernels_src/families.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/sum/gpu_variant.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace portable {
namespace {

constexpr size_t kMostSumCandidates = 80;
constexpr int kSeveralTargets = 4;

constexpr auto kParameters = ParametersOf<SumVariant>({
    {"vector", &SumVariant::vector},
    {"threads", &SumVariant::threads},
    {"team", &SumVariant::team},
    {"splits", &SumVariant::splits},
    {"targets", &SumVariant::targets},
    {"prefetch", &SumVariant::prefetch},
    {"wide", &SumVariant::wide},
});

// The widest that can be read at all, and the widest that divides the last dimension.
std::set<int> VectorWidths(const SumVariant& variant, const v1::Alignment& align) {
  const int element_bytes = BytesOf(variant.reduction.type);
  const int widest = align.a() / element_bytes;
  const int stored = variant.Inner() ? widest : std::min(widest, align.out() / element_bytes);
  if (variant.reduction.rank == 1) return {widest};
  std::set<int> widths = {static_cast<int>(std::gcd(variant.Run(), int64_t{stored}))};
  // A fold's partial sums are to be few beside its input.
  const bool folds = !variant.Inner() && variant.reduction.rank == 2 &&
                     variant.Run() % widest != 0 && variant.reduction.Terms() >= 8 * widest;
  if (folds || (variant.Inner() && variant.Run() >= 2 * widest)) widths.insert(widest);
  return widths;
}

// None, and as many as fill a part or a multiple of the device.
std::set<int> SplitCounts(const SumVariant& variant) {
  const int64_t most = CeilDiv(variant.VectorsOfTarget(), 2 * int64_t{variant.team});
  const int64_t resident = ResidentBlocks(variant.device, variant.threads);
  std::set<int> counts = {1};
  for (const int64_t blocks : {resident / 2, resident, 2 * resident, 4 * resident}) {
    counts.insert(std::clamp<int64_t>(blocks / variant.Tiles(), 1, most));
  }
  return counts;
}

void AddSumGrids(SumVariant variant, std::vector<Config>& list) {
  const auto add = [&] {
    variant.prefetch = 0;
    list.push_back(kParameters.ToConfig(variant));
    variant.prefetch = 1;
    if (HasDependentLaunch(variant.device)) list.push_back(kParameters.ToConfig(variant));
  };
  for (const int splits : SplitCounts(variant)) {
    variant.splits = splits;
    add();
  }
  variant.splits = 1;
  variant.targets = kSeveralTargets;
  if (variant.VectorsOfThread() <= kSumLoads / 2 && variant.Targets() > variant.threads) add();
}

// This leaves room for the places past the end that threads step to.
bool FitsIn32Bits(const Reduction& reduction) {
  const int64_t of_row = reduction.Elements() / reduction.extents[0];
  return of_row * RowRange::Of(reduction.extents[0]).most < (int64_t{1} << 31);
}

class PortableSum final : public TypedFamily<SumVariant, Family> {
 public:
  std::string name() const override { return "portable_sum"; }

  std::vector<Config> Candidates(const Target& target) const override {
    const std::optional<Reduction> reduction = Reduction::Of(target.problem);
    if (!reduction.has_value() || !Serves(target.device)) return {};
    SumVariant variant{target.device, *reduction};
    variant.wide = FitsIn32Bits(*reduction) ? 0 : 1;
    std::vector<Config> list;
    for (const int vector : VectorWidths(variant, target.problem.align())) {
      variant.vector = vector;
      const int64_t largest_team = PowerOfTwoFrom(variant.VectorsOfTarget());
      for (variant.threads = 256; variant.threads <= kMostThreads; variant.threads *= 2) {
        for (variant.team = 1; variant.team <= std::min<int64_t>(variant.threads, largest_team);
             variant.team *= 2) {
          AddSumGrids(variant, list);
        }
      }
    }
    return RankedByEstimate(*this, target, std::move(list), kMostSumCandidates);
  }

 private:
  SumVariant VariantOf(const Target& target, const Config& config) const override {
    return kParameters.From(config, {target.device, *Reduction::Of(target.problem)});
  }
};

}  // namespace
}  // namespace portable

const Family& PortableSumFamily() { return Instance<portable::PortableSum>(); }

}  // namespace gemmtune
