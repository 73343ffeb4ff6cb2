#include "kernels_src/user/user_family.h"

#include <utility>

#include "kernels_src/user/planner.h"
#include "kernels_src/user/source.h"
#include "manifest/vocabulary.h"

namespace gemmtune {
namespace {

std::vector<v1::Argument> ArgumentsFor(const v1::UserKernel& kernel, const v1::Problem& problem) {
  const std::map<std::string, v1::Argument> known = ArgumentsOf(problem);
  std::vector<v1::Argument> arguments;
  arguments.reserve(kernel.args_size());
  for (const std::string& name : kernel.args()) arguments.push_back(known.at(name));
  return arguments;
}

class UserFamily final : public Family {
 public:
  UserFamily(v1::UserKernel kernel, const v1::Problem& problem)
      : kernel_(std::move(kernel)),
        arguments_(ArgumentsFor(kernel_, problem)),
        planner_(kernel_, problem, arguments_) {}

  std::string name() const override { return kernel_.name(); }

  std::vector<Config> Candidates(const Target& target) const override {
    if (target.device.backend() != kernel_.backend()) return {};
    std::vector<Config> configs(1);
    for (const v1::Parameter& parameter : kernel_.params()) {
      std::vector<Config> longer;
      for (const Config& config : configs) {
        for (const int value : parameter.values())
          longer.emplace_back(config)[parameter.name()] = value;
      }
      configs = std::move(longer);
    }
    return configs;
  }

  std::optional<Skip> Check(const Target& target, const Config& config) const override {
    return planner_.Check(target, config);
  }

  double Estimate(const Target&, const Config&) const override { return 0; }

  std::vector<Source> Sources(const Target& target, const Config& config) const override {
    return {SourceOf(kernel_, target.problem, config)};
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    v1::Plan plan = planner_.MakePlan(target, config);
    v1::Launch& launch = *plan.mutable_steps(0)->mutable_launch();
    launch.set_entry(EntryOf(kernel_));
    launch.set_packed(kernel_.backend() == v1::BACKEND_CPU);
    launch.mutable_arguments()->Add(arguments_.begin(), arguments_.end());
    return plan;
  }

 private:
  const v1::UserKernel kernel_;
  const std::vector<v1::Argument> arguments_;
  const ManifestPlanner planner_;
};

}  // namespace

std::unique_ptr<Family> MakeUserFamily(v1::UserKernel kernel, const v1::Problem& problem) {
  return std::make_unique<UserFamily>(std::move(kernel), problem);
}

}  // namespace gemmtune
