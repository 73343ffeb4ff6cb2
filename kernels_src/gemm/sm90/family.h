// What the Hopper families share: all but their lists of candidates.
#pragma once

#include <vector>

#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/gemm/sm90/estimate.h"
#include "kernels_src/gemm/sm90/listing.h"

namespace gemmtune::hopper {

std::vector<Source> SourcesOf(const Variant& variant);
v1::Plan PlanOf(const Variant& variant);

// The slices with which a variant's CTAs would come to `blocks`, or as near as its K allows.
int SlicesFor(const Variant& variant, int blocks);

class HopperFamily : public TypedFamily<Variant> {
 public:
  HopperFamily(std::string name, Rows rows)
      : TypedFamily(std::move(name), SupportOf(rows)), rows_(rows) {}

 private:
  static GemmSupport SupportOf(Rows rows);

  virtual void List(const FamilyContext& context, Listing& listing) const = 0;

  // The default is the one with the best estimate.
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const final;

  Variant VariantOf(const Target& target, const Config& config) const final {
    return {FamilyContext::Of(target, rows_), Choices::From(config)};
  }

  Rows rows_;
};

}  // namespace gemmtune::hopper
