// The families that run a layer as a Sequence. A candidate has one of another family's for each
// GEMM: the GEMM `down` by hopper_few_rows is down_hopper_few_rows=1, down_block_m=8 and so on.
#include <algorithm>
#include <map>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/splice.h"
#include "kernels_src/layers/sequence.h"
#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace layers {
namespace {

// With one, two or three GEMMs to choose for, each has about this many choices.
constexpr std::array<size_t, 3> kShortlistSizes = {64, 10, 4};
// Estimates differ between families, so each also gets its first few in, unless they are hopeless.
constexpr size_t kLeastOfFamily = 2;
constexpr double kHopeless = 1.5;
constexpr size_t kMostSequences = 160;
// The steps' memory ends, and that of the GEMMs starts, at a multiple of this.
constexpr int64_t kGemmWorkspaceAlignment = 256;

// The choices for some of a sequence's GEMMs, by their estimates.
using Ranking = std::multimap<double, Config>;

// Spells a family's candidate for one GEMM as a sequence's parameters.
Config ShareOf(const std::string& gemm, const Family& family, const Config& config) {
  Config share = {{gemm + "_" + family.name(), 1}};
  for (const auto& [parameter, value] : config)
    share[fmt::format("{}_{}", gemm, parameter)] = value;
  return share;
}

Ranking Shortlist(const Target& target, const std::string& name, size_t size) {
  std::multimap<double, std::pair<const Family*, Config>> all;
  for (const Family* family : BuiltInFamilies()) {
    if (family->is_library() || family == &SequenceFamily()) continue;
    for (Config& config : family->Candidates(target)) {
      if (family->Check(target, config).has_value()) continue;
      const double estimate = family->Estimate(target, config);
      all.emplace(estimate, std::pair(family, std::move(config)));
    }
  }
  Ranking shortlist;
  std::map<const Family*, size_t> listed;
  for (const auto& [estimate, choice] : all) {
    const bool few_of_family =
        ++listed[choice.first] <= kLeastOfFamily && estimate <= kHopeless * all.begin()->first;
    if (shortlist.size() >= size && !few_of_family) continue;
    shortlist.emplace(estimate, ShareOf(name, *choice.first, choice.second));
  }
  return shortlist;
}

// The parameter `fused` is an index into these.
constexpr std::array kFusions = {Fusion::kActivation, Fusion::kAll, Fusion::kScatter};

std::map<std::string, const GemmStep*> GemmsOf(const Sequence& sequence) {
  std::map<std::string, const GemmStep*> gemms;
  for (const auto& step : sequence.steps) {
    if (const auto* const gemm = std::get_if<GemmStep>(&step)) gemms.try_emplace(gemm->name, gemm);
  }
  return gemms;
}

// Returns the best combinations of a choice for each of the sequence's GEMMs.
Ranking Combinations(const Target& target, int fused) {
  const Sequence sequence = Sequence::Of(target, kFusions.at(fused));
  const std::map<std::string, const GemmStep*> gemms = GemmsOf(sequence);
  if (gemms.empty()) return {};
  Ranking combined = {{sequence.micros, Config{{"fused", fused}}}};
  for (const auto& [name, gemm] : gemms) {
    Ranking longer;
    for (const auto& [estimate, choice] :
         Shortlist({target.device, gemm->problem}, name, kShortlistSizes.at(gemms.size() - 1))) {
      for (const auto& [so_far, config] : combined) {
        longer.emplace(so_far + estimate, config)->second.insert(choice.begin(), choice.end());
      }
    }
    while (longer.size() > kMostSequences) longer.erase(std::prev(longer.end()));
    combined = std::move(longer);
  }
  return combined;
}

// One GEMM's share of a candidate.
struct Choice {
  const GemmStep& step;
  Target target;
  const Family* family = nullptr;
  Config config;

  Choice(const v1::Device& device, const GemmStep& gemm, const Config& whole)
      : step(gemm), target{device, gemm.problem} {
    const std::string prefix = gemm.name + "_";
    for (const auto& [name, value] : whole) {
      if (name.starts_with(prefix)) config[name.substr(prefix.size())] = value;
    }
    for (const Family* each : BuiltInFamilies()) {
      if (config.erase(each->name()) != 0) family = each;
    }
  }
};

// A candidate on its target.
class Composition {
 public:
  Composition(const Target& target, Sequence sequence, const Config& config)
      : target_(target), sequence_(std::move(sequence)) {
    for (const auto& step : sequence_.steps) {
      if (const auto* const gemm = std::get_if<GemmStep>(&step))
        choices_.emplace_back(target.device, *gemm, config);
    }
  }

  std::optional<Skip> Check() const {
    for (const Choice& choice : choices_) {
      if (auto skip = choice.family->Check(ForWholeRange(choice), choice.config)) return skip;
    }
    return std::nullopt;
  }

  double Estimate() const {
    double micros = sequence_.micros;
    for (const Choice& choice : choices_)
      micros += choice.family->Estimate(choice.target, choice.config);
    return micros;
  }

  std::vector<Source> Sources() const {
    std::vector<Source> sources;
    const auto add = [&](Source source) {
      if (std::ranges::count(sources, source) == 0) sources.push_back(std::move(source));
    };
    for (const auto& step : sequence_.steps) {
      if (const auto* const own = std::get_if<LaunchStep>(&step))
        add(own->SourceFor(target_.problem));
    }
    for (const Choice& choice : choices_) {
      for (Source& source : choice.family->Sources(ForWholeRange(choice), choice.config))
        add(std::move(source));
    }
    return sources;
  }

  // The GEMMs run one after another, so they share their part of the workspace.
  v1::Plan Plan() const {
    const std::vector<Source> sources = Sources();
    const auto index_of = [&](const Source& source) {
      return static_cast<int>(std::ranges::find(sources, source) - sources.begin());
    };
    v1::Plan plan;
    *plan.mutable_workspace_bytes() = Constant(sequence_.workspace_bytes);
    auto choice = choices_.begin();
    for (const auto& step : sequence_.steps) {
      if (const auto* const own = std::get_if<LaunchStep>(&step)) {
        v1::Launch& launch = *plan.add_steps()->mutable_launch() = own->launch;
        launch.set_binary(index_of(own->SourceFor(target_.problem)));
        continue;
      }
      const Target whole = ForWholeRange(*choice);
      Splice splice{
          .operands = choice->step.operands,
          .rows_of_row = sequence_.rows_of_token,
          .most_rows = MostTokens(),
          .workspace_offset = RoundUp(sequence_.workspace_bytes, kGemmWorkspaceAlignment)};
      for (const Source& source : choice->family->Sources(whole, choice->config))
        splice.binaries.push_back(index_of(source));
      splice.Append(choice->family->MakePlan(whole, choice->config), plan);
      ++choice;
    }
    return plan;
  }

 private:
  int64_t MostTokens() const { return RowRange::Of(RowsOf(target_.problem)).most; }

  // The range of a GEMM with several rows for each token may end before the layer's does.
  Target ForWholeRange(const Choice& choice) const {
    if (sequence_.rows_of_token == 1) return choice.target;
    return {target_.device,
            WithRows(choice.target.problem, MostTokens() * sequence_.rows_of_token)};
  }

  const Target& target_;
  Sequence sequence_;
  std::vector<Choice> choices_;
};

class SequenceFamilyBase : public Family {
 public:
  std::optional<Skip> Check(const Target& target, const Config& config) const final {
    return Compose(target, config).Check();
  }

  double Estimate(const Target& target, const Config& config) const final {
    return Compose(target, config).Estimate();
  }

  std::vector<Source> Sources(const Target& target, const Config& config) const final {
    return Compose(target, config).Sources();
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const final {
    return Compose(target, config).Plan();
  }

 private:
  virtual Composition Compose(const Target& target, const Config& config) const = 0;
};

class JitSequences final : public SequenceFamilyBase {
 public:
  std::string name() const override { return "sequence"; }

  std::vector<Config> Candidates(const Target& target) const override {
    std::vector<Config> configs;
    for (int fused = kFusions.size() - 1; fused >= 0; --fused) {
      for (auto& [estimate, config] : Combinations(target, fused))
        configs.push_back(std::move(config));
    }
    return configs;
  }

 private:
  Composition Compose(const Target& target, const Config& config) const override {
    return {target, Sequence::Of(target, kFusions.at(config.at("fused"))), config};
  }
};

// This is a layer as a framework runs it, and so the baseline. Its parameters are the library's,
// and hold for each of its GEMMs.
class LibrarySequences final : public SequenceFamilyBase {
 public:
  std::string name() const override { return "library_sequence"; }
  bool is_library() const override { return true; }

  std::vector<Config> Candidates(const Target& target) const override {
    const Sequence sequence = Sequence::Of(target, Fusion::kNothing);
    const auto gemms = GemmsOf(sequence);
    if (gemms.empty()) return {};
    return LibraryOf(target).Candidates({target.device, gemms.begin()->second->problem});
  }

 private:
  static const Family& LibraryOf(const Target& target) {
    return target.device.backend() == v1::BACKEND_HIP ? HipBlasLtFamily() : CublasLtFamily();
  }

  Composition Compose(const Target& target, const Config& config) const override {
    Sequence sequence = Sequence::Of(target, Fusion::kNothing);
    Config shares;
    for (const auto& [name, gemm] : GemmsOf(sequence))
      shares.merge(ShareOf(name, LibraryOf(target), config));
    return {target, std::move(sequence), shares};
  }
};

}  // namespace
}  // namespace layers

const Family& SequenceFamily() { return Instance<layers::JitSequences>(); }
const Family& LibrarySequenceFamily() { return Instance<layers::LibrarySequences>(); }

}  // namespace gemmtune
