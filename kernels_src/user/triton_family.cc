#include "kernels_src/user/triton_family.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "kernels_src/framework/plan_builder.h"
#include "kernels_src/user/planner.h"
#include "kernels_src/user/reach.h"
#include "kernels_src/user/triton_arguments.h"
#include "manifest/check.h"
#include "manifest/triton.h"
#include "manifest/vocabulary.h"

namespace gemmtune {
namespace {

v1::TritonJob TritonJobFor(const v1::UserKernel& kernel, const v1::Device& device) {
  v1::TritonJob job;
  job.set_file_name(kernel.file_name());
  job.set_source(kernel.source());
  job.set_entry(kernel.entry());
  job.set_arch(device.arch());
  job.set_warp_size(device.backend() == v1::BACKEND_HIP ? device.wave_size() : 32);
  return job;
}

// The job has no map, so equal jobs have one key in the compile cache.
Source SourceFor(const v1::TritonJob& job) {
  return {.name = job.file_name(), .text = job.SerializeAsString(), .triton = true};
}

std::optional<Skip> CheckLimits(const v1::TritonLaunch& launch, const v1::Device& device) {
  constexpr int kMostThreadsInACta = 1024;
  constexpr int kLargestPortableCluster = 8;
  constexpr int kTensorMemoryColumns = 512;
  const auto over = [&](std::string_view what, int64_t needed, int64_t most) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("it needs {} {}, and the limit on {} is {}", needed, what,
                            device.arch(), most)};
  };
  if (launch.shared_bytes() > device.shared_bytes()) {
    return over("bytes of shared memory", launch.shared_bytes(), device.shared_bytes());
  }
  if (launch.threads() > kMostThreadsInACta) {
    return over("threads in a CTA", launch.threads(), kMostThreadsInACta);
  }
  if (launch.ctas() > kLargestPortableCluster) {
    return over("CTAs in a cluster", launch.ctas(), kLargestPortableCluster);
  }
  if (launch.tensor_memory_columns() > kTensorMemoryColumns) {
    return over("columns of tensor memory", launch.tensor_memory_columns(), kTensorMemoryColumns);
  }
  return std::nullopt;
}

// Triton's grid counts clusters, and a plan's counts CTAs.
void MakeClusters(int ctas, v1::Launch& launch) {
  v1::Integer& x = *launch.mutable_grid(0);
  x.set_multiplier(std::max<int64_t>(x.multiplier(), 1) * ctas);
  x.set_addend(x.addend() * ctas);
  x.set_cap(x.cap() * ctas);
  for (const int extent : {ctas, 1, 1}) launch.add_cluster(extent);
}

// Triton appends two parameters to a kernel's own: its scratch memory, and its profiler's.
void AddScratch(int64_t bytes_of_a_cta, v1::Plan& plan) {
  v1::Launch& launch = *plan.mutable_steps(0)->mutable_launch();
  int64_t bytes = bytes_of_a_cta;
  for (const v1::Integer& ctas : launch.grid())
    bytes *= ValueAtRows(ctas, plan.needs().rows().most());
  *launch.add_arguments()->mutable_pointer() = bytes > 0 ? Reserve(plan, bytes) : v1::Pointer();
  launch.add_arguments()->mutable_pointer();
}

class TritonFamily final : public Family {
 public:
  // The kernel's `params` name the numbers that its expressions use.
  TritonFamily(v1::UserKernel kernel, const Target& target,
               const v1::TritonDescription& description)
      : kernel_(std::move(kernel)),
        arguments_(TritonPlanArguments(kernel_, target)),
        types_(description.types().begin(), description.types().end()),
        planner_(kernel_, target.problem, arguments_) {
    for (const v1::TritonCandidate& candidate : description.candidates()) {
      configs_.emplace_back(candidate.config().begin(), candidate.config().end());
      candidates_.emplace(configs_.back(), candidate);
    }
  }

  std::string name() const override { return kernel_.name(); }

  std::vector<Config> Candidates(const Target&) const override { return configs_; }

  std::optional<Skip> Check(const Target& target, const Config& config) const override {
    const std::string& refusal = candidates_.at(config).refusal();
    if (!refusal.empty()) return Skip{v1::TRIAL_STATUS_COMPILE_FAILED, refusal};
    return planner_.Check(target, NumbersOf(config));
  }

  double Estimate(const Target&, const Config&) const override { return 0; }

  std::vector<Source> Sources(const Target& target, const Config& config) const override {
    v1::TritonJob job = TritonJobFor(kernel_, target.device);
    job.set_compile(candidates_.at(config).specialization());
    return {SourceFor(job)};
  }

  // It leaves out all that the compiler decides.
  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    v1::Plan plan = planner_.MakePlan(target, NumbersOf(config));
    const bool takes_any_strides = plan.needs().spacings().empty();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (types_[i] == "constexpr") continue;
      *plan.mutable_steps(0)->mutable_launch()->add_arguments() = arguments_[i];
      if (takes_any_strides && types_[i].ends_with("32")) {
        LimitStride(arguments_[i], target.problem, *plan.mutable_needs());
      }
    }
    return plan;
  }

  std::variant<v1::Plan, Skip> MakeCompiledPlan(const Target& target, const Config& config,
                                                const std::string& how) const override {
    v1::TritonLaunch compiled;
    if (!compiled.ParseFromString(how) || compiled.entry().empty()) {
      return Skip{v1::TRIAL_STATUS_COMPILE_FAILED, "the stored binary is damaged; run `prune`"};
    }
    if (std::optional<Skip> skip = CheckLimits(compiled, target.device)) return *std::move(skip);
    v1::Plan plan = MakePlan(target, config);
    v1::Launch& launch = *plan.mutable_steps(0)->mutable_launch();
    launch.set_entry(compiled.entry());
    launch.add_block(compiled.threads());
    launch.set_shared_bytes(compiled.shared_bytes());
    launch.set_dependent(compiled.dependent());
    if (compiled.ctas() > 1) MakeClusters(compiled.ctas(), launch);
    AddScratch(compiled.scratch_bytes(), plan);
    plan.mutable_needs()->set_driver_version(compiled.driver_version());
    return plan;
  }

 private:
  Config NumbersOf(const Config& config) const {
    const auto& numbers = candidates_.at(config).numbers();
    return {numbers.begin(), numbers.end()};
  }

  const v1::UserKernel kernel_;
  const std::vector<v1::Argument> arguments_;
  const std::vector<std::string> types_;
  const ManifestPlanner planner_;
  std::vector<Config> configs_;
  std::map<Config, v1::TritonCandidate> candidates_;
};

}  // namespace

Source TritonDescriptionSource(const v1::UserKernel& kernel, const Target& target) {
  v1::TritonJob job = TritonJobFor(kernel, target.device);
  v1::TritonDescribe& describe = *job.mutable_describe();
  for (v1::TritonArgument& argument : TritonSignature(kernel, target)) {
    *describe.add_arguments() = std::move(argument);
  }
  for (const Variable& variable : VariablesOf(target.problem, target.device)) {
    const bool is_rows = describe.variables().empty();
    v1::TritonArgument& added = *describe.add_variables();
    added.set_name(variable.name);
    if (!is_rows) added.set_value(std::to_string(variable.value));
  }
  *describe.mutable_params() = kernel.params();
  *describe.mutable_constexprs() = kernel.constexprs();
  describe.set_most_candidates(static_cast<int>(
      std::min(kMostCandidates, kMostSourceToCompile / std::ssize(kernel.source()))));
  return SourceFor(job);
}

StatusOr<std::unique_ptr<Family>> MakeTritonFamily(v1::UserKernel kernel, const Target& target,
                                                   const v1::TritonDescription& description) {
  if (description.types_size() != kernel.args_size()) return Failure("Triton's answer is garbled");
  const std::vector<std::string> extents = NamesIn({}, target.problem);
  kernel.clear_params();
  for (const std::string& name : VariablesUsedBy(kernel)) {
    if (absl::c_linear_search(extents, name)) continue;
    kernel.add_params()->set_name(name);
    for (const v1::TritonCandidate& candidate : description.candidates()) {
      if (!candidate.refusal().empty() || candidate.numbers().contains(name)) continue;
      const Config numbers(candidate.numbers().begin(), candidate.numbers().end());
      std::vector<std::string> known = extents;
      for (const auto& [each, value] : numbers) known.push_back(each);
      return BadInput("the manifest's grid or require uses {}, which is none of {}", Quoted(name),
                      fmt::join(known, ", "));
    }
  }
  return std::make_unique<TritonFamily>(std::move(kernel), target, description);
}

}  // namespace gemmtune
