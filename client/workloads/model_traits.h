#pragma once

#include <optional>
#include <string>

namespace gemmtune {

// What a configuration does not say, as it is in the model's code.
enum Trait : unsigned {
  kUngated = 1,
  kQkvBias = 2,
  kOtherBiases = 4,
  kBiases = kQkvBias | kOtherBiases,
  kFusedQkv = 8,
  kFusedGate = 16,
};

// A set of Traits, or nothing for a `model_type` that is not known. It must be in lower case.
std::optional<unsigned> FindTraits(const std::string& model_type);

}  // namespace gemmtune
