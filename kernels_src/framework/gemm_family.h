#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels_src/framework/family.h"
#include "kernels_src/framework/gemm_support.h"

namespace gemmtune {

// A family that is asked only about the GEMMs that it lists.
class GemmFamily : public Family {
 public:
  GemmFamily(std::string name, GemmSupport support)
      : name_(std::move(name)), support_(std::move(support)) {}

  std::string name() const final { return name_; }

  std::vector<Config> Candidates(const Target& target) const final {
    const std::optional<GemmSpec> spec = GemmSpec::Of(target.problem);
    if (!spec.has_value() || !support_.Covers(*spec)) return {};
    return Enumerate(target, *spec);
  }

 private:
  // It is Candidates, for a spec that the support covers. The device may still not suit.
  virtual std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const = 0;

  std::string name_;
  GemmSupport support_;
};

// A family whose candidates are values of a type. A Variant has the method Check, and its namespace
// has the functions EstimateOf, SourcesOf and PlanOf.
template <typename Variant, typename Base = GemmFamily>
class TypedFamily : public Base {
 public:
  using Base::Base;

  std::optional<Skip> Check(const Target& target, const Config& config) const final {
    return VariantOf(target, config).Check();
  }

  double Estimate(const Target& target, const Config& config) const final {
    return EstimateOf(VariantOf(target, config));
  }

  std::vector<Source> Sources(const Target& target, const Config& config) const final {
    return SourcesOf(VariantOf(target, config));
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const final {
    return PlanOf(VariantOf(target, config));
  }

 private:
  virtual Variant VariantOf(const Target& target, const Config& config) const = 0;
};

}  // namespace gemmtune
