#pragma once

#include <string>
#include <utility>
#include <vector>

#include "kernels_src/framework/family.h"
#include "tests/support/arguments.h"

namespace gemmtune {

// A Hopper kernel with a dependent launch for f32 problems with K = 1, and a candidate for each of
// the mistakes that it is asked to make.
class DependentFamily final : public Family {
 public:
  enum Mistake { kNone, kNeverWaits, kReadsWeightsEarly, kFaults, kHangs };

  explicit DependentFamily(std::vector<int> mistakes) : mistakes_(std::move(mistakes)) {}

  std::string name() const override { return "dependent"; }

  std::vector<Config> Candidates(const Target& /*target*/) const override {
    std::vector<Config> configs;
    configs.reserve(mistakes_.size());
    for (const int mistake : mistakes_) configs.push_back({{"mistake", mistake}});
    return configs;
  }

  std::optional<Skip> Check(const Target& /*target*/, const Config& /*config*/) const override {
    return std::nullopt;
  }

  double Estimate(const Target& /*target*/, const Config& /*config*/) const override { return 1; }

  std::vector<Source> Sources(const Target& /*target*/, const Config& /*config*/) const override {
    return {{.name = "outer.cu", .text = R"cuda(
enum Mistake { kNone, kNeverWaits, kReadsWeightsEarly, kFaults, kHangs };
struct Operand {
  char* data;
  long long pitch, stride;
  __device__ volatile float* Row(int row) const { return (volatile float*)(data + row * pitch); }
};
struct Params {
  Operand a, b, out;
  long long mistake;
};
extern "C" __global__ void outer(const Params p) {
  const float early = *p.b.Row(threadIdx.x);
  if (p.mistake != kNeverWaits) asm volatile("griddepcontrol.wait;" ::: "memory");
  if (p.mistake == kFaults) *(volatile float*)(p.mistake * 16) = 1;
  while (p.mistake == kHangs && *p.a.Row(0) != 100) {}
  const float weight = p.mistake == kReadsWeightsEarly ? early : *p.b.Row(threadIdx.x);
  p.out.Row(blockIdx.x)[threadIdx.x] = *p.a.Row(blockIdx.x) * weight;
})cuda"}};
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    v1::Plan plan;
    v1::Launch& launch = AddLaunch(plan, "outer");
    launch.set_dependent(true);
    *launch.add_grid() = FromRows();
    launch.add_block(static_cast<int>(target.problem.shape(1)));
    for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT})
      AddArgument(launch, View::Of(slot));
    AddArgument(launch, config.at("mistake"));
    return plan;
  }

 private:
  std::vector<int> mistakes_;
};

}  // namespace gemmtune
