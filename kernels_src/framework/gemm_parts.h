// The host's side of device/gemm_parts.cuh.
#pragma once

#include "base/numbers.h"
#include "kernels_src/device/gemm_parts.cuh"
#include "kernels_src/framework/family_helpers.h"

namespace gemmtune {

inline int ResultsOf(const GemmSpec& spec) { return spec.gated ? 1 : spec.parts(); }

// Counts the tiles of `block_n` weight rows in the first `results`. A gated tile's rows are half
// the gate's and half up's.
inline int64_t TilesAcross(const GemmSpec& spec, int block_n, int results = kMostParts) {
  int64_t tiles = 0;
  for (int part = 0; part < std::min(results, ResultsOf(spec)); ++part) {
    tiles += CeilDiv(spec.Part(part).n, spec.gated ? block_n / 2 : block_n);
  }
  return tiles;
}

inline GemmParts GemmPartsOf(const GemmSpec& spec, int block_n) {
  const auto part_of = [&](int wanted) {
    const int part = std::min(wanted, spec.parts() - 1);
    return GemmPart{.b = kWeightSlots[part],
                    .out = kResultSlots[part],
                    .bias = kBiasSlots[part],
                    .n = spec.Part(part).n,
                    .first_tile = TilesAcross(spec, block_n, part),
                    .sections = SectionsOf<arg::Int>(spec.Part(part))};
  };
  return {.residual = v1::SLOT_RESIDUAL, .parts = {part_of(0), part_of(1), part_of(2)}};
}

inline Source WithParts(Source source, const GemmSpec& spec) {
  source.definitions["RESULTS"] = std::to_string(ResultsOf(spec));
  source.definitions["GATED"] = std::to_string(spec.gated);
  source.definitions["RESIDUAL"] = std::to_string(spec.residual);
  return source;
}

}  // namespace gemmtune
