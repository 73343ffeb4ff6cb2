#include "kernels_src/portable/gpu.h"

#include <bit>
#include <cstdlib>
#include <map>

#include "kernels_src/embedded.h"
#include "kernels_src/plan_builder.h"
#include "ops/amd_arch.h"

namespace gemmtune::portable {
namespace {

// 90 for sm_90, and zero for another vendor's device.
long ComputeCapability(const v1::Device& device) {
  if (!device.arch().starts_with("sm_")) return 0;
  return std::strtol(device.arch().c_str() + 3, nullptr, 10);
}

}  // namespace

bool Serves(const v1::Device& device) {
  return ComputeCapability(device) >= 80 || FindAmdArch(device.arch()) != nullptr;
}

bool HasDependentLaunch(const v1::Device& device) { return ComputeCapability(device) >= 90; }

double LaunchMicros(const v1::Device& device) { return HasDependentLaunch(device) ? 1.2 : 2.5; }

v1::Launch& AddGpuLaunch(v1::Plan& plan, const v1::Device& device, const std::string& entry,
                         int threads, int binary) {
  v1::Launch& launch = AddLaunch(plan, entry, binary);
  launch.add_block(threads);
  launch.set_dependent(HasDependentLaunch(device));
  return launch;
}

Source SourceOf(const std::string& path,
                std::initializer_list<std::pair<const char*, int64_t>> definitions) {
  Source source{.name = path, .text = EmbeddedSource(path)};
  for (const auto& [name, value] : definitions) source.definitions[name] = std::to_string(value);
  return source;
}

std::vector<Config> Ranked(const Family& family, const Target& target, std::vector<Config> configs,
                           size_t most) {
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

int Log2(int64_t value) { return std::countr_zero(static_cast<uint64_t>(value)); }

int64_t PowerOfTwoFrom(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

}  // namespace gemmtune::portable
