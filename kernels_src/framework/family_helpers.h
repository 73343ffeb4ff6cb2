// What most families need to implement Family.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "kernels_src/device/sections.cuh"
#include "kernels_src/framework/embedded.h"
#include "kernels_src/framework/family.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

// The device source at `path`, to be compiled with these macros.
inline Source EmbeddedKernel(const std::string& path,
                             std::initializer_list<std::pair<const char*, int64_t>> macros = {}) {
  Source source{.name = path, .text = EmbeddedSource(path)};
  for (const auto& [name, value] : macros) source.definitions[name] = std::to_string(value);
  return source;
}

// Adds the macros that device/formats.cuh reads.
inline Source WithFormat(Source source, const Format& format) {
  source.definitions["ELEMENT_TYPE"] = std::to_string(format.element);
  source.definitions["SCALE_TYPE"] = std::to_string(format.scale.type);
  source.definitions["SCALE_K"] = std::to_string(format.scale.k);
  source.definitions["SCALE_ROWS"] = std::to_string(format.scale.rows);
  source.definitions["PREPACKED"] = std::to_string(format.prepacked);
  source.definitions["ZERO_POINTS"] = std::to_string(format.zero_points);
  source.definitions["GLOBAL_SCALE"] = std::to_string(format.global_scale);
  return source;
}

// They are all zero unless the weights are prepacked.
template <typename Int>
Sections<Int> SectionsOf(const GemmSpec& spec) {
  static_assert(kPackingStep == PackedLayout::kStep &&
                kScaleRowMultiple == PackedLayout::kScaleRowMultiple);
  const PackedLayout layout = spec.b.prepacked ? spec.Packing() : PackedLayout();
  return {.row_bytes = layout.row_bytes,
          .scale_rows = layout.scale_rows,
          .scales = layout.scales,
          .zero_points = layout.zero_points,
          .global_scale = layout.global_scale,
          .order = spec.act_order ? layout.order : 0};
}

// Adds the macro that device/epilogue.cuh reads, for the binary that has complete sums.
inline Source WithActivation(Source source, const GemmSpec& spec) {
  if (spec.activation != 0) source.definitions["ACTIVATION"] = std::to_string(spec.activation);
  return source;
}

// The `most` best of those that can run, best first, and then those that cannot.
inline std::vector<Config> RankedByEstimate(const Family& family, const Target& target,
                                            std::vector<Config> configs, size_t most) {
  std::multimap<double, Config> runnable;
  std::vector<Config> skipped;
  for (Config& config : configs) {
    if (family.Check(target, config).has_value()) {
      skipped.push_back(std::move(config));
    } else {
      const double estimate = family.Estimate(target, config);
      runnable.emplace(estimate, std::move(config));
    }
  }
  std::vector<Config> ranked;
  for (auto& [estimate, config] : runnable) {
    if (ranked.size() < most) ranked.push_back(std::move(config));
  }
  ranked.insert(ranked.end(), skipped.begin(), skipped.end());
  return ranked;
}

}  // namespace gemmtune
