// The reference of a mixture of experts. The host draws the picks, and sorts them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/experts.h"
#include "server/measure/layer_case.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

// These follow the order of Variants.
enum Picks { kRoutedPicks, kOneExpert, kStrayIds, kLargeTokens, kClamped };

// As a router does, each token takes its best experts, of which some are popular.
std::vector<int64_t> DrawIds(const Experts& layer, int variant) {
  std::minstd_rand random(1);
  std::normal_distribution<float> normal;
  std::vector<float> popularity(layer.count);
  for (float& score : popularity) score = normal(random) * Experts::kPopularitySpread;
  std::vector<std::pair<float, int64_t>> scores(layer.count);
  std::vector<int64_t> ids;
  for (int64_t token = 0; token < layer.tokens; ++token) {
    for (int64_t expert = 0; expert < layer.count; ++expert)
      scores[expert] = {popularity[expert] + normal(random), expert};
    std::ranges::partial_sort(scores, scores.begin() + std::min(layer.top_k, layer.count));
    // Picks beyond the number of experts are of none.
    for (int64_t pick = 0; pick < layer.top_k; ++pick)
      ids.push_back(pick < layer.count ? scores[pick].second : -1);
  }
  // In 32 bits, the last would pass for an expert's.
  const std::array<int64_t, 3> strays = {-1, layer.count,
                                         variant == kStrayIds ? INT32_MIN : int64_t{1} << 32};
  for (size_t pick = 0; pick < ids.size(); ++pick) {
    if (variant == kOneExpert) ids[pick] = layer.count - 1;
    const bool strayed = variant == kStrayIds ? pick % 3 == 1 || std::cmp_less(pick, layer.top_k)
                                              : variant == kLargeTokens && pick % 7 == 1;
    if (strayed) ids[pick] = strays[random() % strays.size()];
  }
  return ids;
}

// The picks of experts that exist, sorted into the rows of stacked GEMMs.
struct SortedPicks {
  std::vector<reference::RowSpan> spans;
  std::vector<int> places;  // Each pick has a row, or -1.
  std::vector<int> tokens;  // Each row has a token, or -1.

  SortedPicks(const Experts& layer, const std::vector<int64_t>& ids)
      : spans(layer.count), places(ids.size(), -1), tokens(ids.size(), -1) {
    std::vector<std::vector<int>> picks_of(layer.count);
    for (int pick = 0; pick < std::ssize(ids); ++pick) {
      if (ids[pick] >= 0 && ids[pick] < layer.count) picks_of[ids[pick]].push_back(pick);
    }
    int row = 0;
    for (int64_t expert = 0; expert < layer.count; ++expert) {
      spans[expert] = {expert, row, std::ssize(picks_of[expert])};
      for (const int pick : picks_of[expert]) {
        tokens[row] = static_cast<int>(pick / layer.top_k);
        places[pick] = row++;
      }
    }
  }
};

class MixtureReference final : public Reference {
 public:
  std::vector<std::string> Variants(const v1::Problem& problem) const override {
    std::vector<std::string> names = {"uneven routing", "one expert for every pick",
                                      "int32 ids out of range, and 16-bit shares",
                                      "tokens near the largest f16"};
    if (LayerCase::Clamps(problem)) names.emplace_back(LayerCase::kClampedInputs);
    return names;
  }

  void CompleteCall(const v1::Problem& /*problem*/, int variant, Call& call) const override {
    call.scalars[LayerScalars::kInt32Ids] = call.scalars[LayerScalars::kHalfShares] =
        variant == kStrayIds;
  }

  Tolerance Accuracy(const v1::Problem& problem, int variant) const override {
    Tolerance tolerance = OperationOf(problem).Accuracy(problem);
    // A token's picks then all have the same error.
    if (variant == kOneExpert) tolerance.absolute *= std::sqrt(problem.top_k());
    if (variant == kClamped) tolerance.absolute *= LayerCase::kClampedErrors;
    return tolerance;
  }

  Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
               const Placement& placement, std::byte* base, std::byte* want) const override {
    using Step = reference::LayerParameters::Step;
    const Experts sizes = *Experts::Of(problem);
    const GemmSpec gate = *GemmSpec::Of(Experts::PartOf(problem, 0));
    const GemmSpec down = *GemmSpec::Of(Experts::PartOf(problem, Experts::kDown));
    LayerCase layer(measure, placement, base);

    const PrepackedInputs kind{
        .token_exponent = variant == kLargeTokens ? LayerCase::LargestTokenExponent(gate.k) : 0};
    GT_RETURN_IF_ERROR(kind.FillTokens(measure, gate, layer.At(v1::SLOT_A)));
    const int exponent = variant == kClamped ? -LayerCase::kClampedExponent : kind.token_exponent;
    GT_RETURN_IF_ERROR(layer.FillPart(gate, 0, exponent));
    GT_RETURN_IF_ERROR(layer.FillPart(gate, 1, exponent));
    GT_RETURN_IF_ERROR(layer.FillPart(down, Experts::kDown, 0));
    reference::Tensor shares = layer.At(v1::SLOT_SHARES);
    if (variant == kStrayIds) shares.type = problem.dtype();
    GT_RETURN_IF_ERROR(layer.Fill(shares, reference::Distribution::kUniform, 1, 0.5));
    const std::vector<int64_t> ids = DrawIds(sizes, variant);
    const std::vector<int32_t> narrow(ids.begin(), ids.end());
    const auto bytes =
        variant == kStrayIds ? std::as_bytes(std::span(narrow)) : std::as_bytes(std::span(ids));
    GT_RETURN_IF_ERROR(
        measure.context().Upload(layer.At(v1::SLOT_IDS).data, bytes.data(), std::ssize(bytes)));

    const SortedPicks sorted(sizes, ids);
    GT_ASSIGN_OR_RETURN(const int* const tokens, layer.Upload(sorted.tokens));
    GT_ASSIGN_OR_RETURN(const int* const places, layer.Upload(sorted.places));
    GT_ASSIGN_OR_RETURN(const reference::Tensor outer, layer.NewFloats(gate.m, sizes.hidden));
    GT_ASSIGN_OR_RETURN(const reference::Tensor inner, layer.NewFloats(gate.m, sizes.width));
    GT_ASSIGN_OR_RETURN(const reference::Tensor up, layer.NewFloats(gate.m, sizes.width));
    GT_RETURN_IF_ERROR(layer.Run({.step = Step::kMix,
                                  .out = outer,
                                  .in = layer.At(v1::SLOT_A),
                                  .indices = tokens,
                                  .terms = 1}));
    GT_RETURN_IF_ERROR(layer.Multiply(gate, 0, outer, inner, sorted.spans));
    GT_RETURN_IF_ERROR(layer.Multiply(gate, 1, outer, up, sorted.spans));
    GT_RETURN_IF_ERROR(layer.Run({.step = Step::kGate, .out = inner, .in = inner, .other = up}));
    GT_RETURN_IF_ERROR(layer.Multiply(down, Experts::kDown, inner, outer, sorted.spans));
    GT_RETURN_IF_ERROR(layer.Run({.step = Step::kMix,
                                  .out = LayerCase::Floats(want, sizes.tokens, sizes.hidden),
                                  .in = outer,
                                  .other = shares,
                                  .indices = places,
                                  .terms = sizes.top_k}));
    return measure.context().Synchronize();
  }
};

}  // namespace

const Reference& ExpertsReference() { return Instance<MixtureReference>(); }

}  // namespace gemmtune
