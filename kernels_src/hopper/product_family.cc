#include "kernels_src/hopper/product_family.h"

#include <map>

#include "kernels_src/hopper/expansion.h"

namespace gemmtune::hopper {

std::vector<Config> ProductFamily::Candidates(const Target& target) const {
  const std::optional<Situation> situation = Situation::Of(target, rows_);
  if (!situation.has_value()) return {};
  std::multimap<double, Config> by_estimate;
  for (const Choices& choices : List(*situation)) {
    const Variant variant{*situation, choices};
    by_estimate.emplace(EstimateOf(variant), variant.ToConfig());
  }
  std::vector<Config> configs;
  configs.reserve(by_estimate.size());
  for (auto& [estimate, config] : by_estimate) configs.push_back(std::move(config));
  return configs;
}

std::optional<Skip> ProductFamily::Check(const Target& target, const Config& config) const {
  return VariantOf(target, config).Check();
}

double ProductFamily::Estimate(const Target& target, const Config& config) const {
  return EstimateOf(VariantOf(target, config));
}

std::vector<Source> ProductFamily::Sources(const Target& target, const Config& config) const {
  const Variant variant = VariantOf(target, config);
  if (variant.mx.has_value()) return {variant.MakeSource(), ExpansionSource(variant)};
  return {variant.MakeSource()};
}

v1::Plan ProductFamily::MakePlan(const Target& target, const Config& config) const {
  return PlanOf(VariantOf(target, config));
}

Variant ProductFamily::VariantOf(const Target& target, const Config& config) const {
  return {*Situation::Of(target, rows_), Choices::From(config)};
}

}  // namespace gemmtune::hopper
