#include "kernels_src/library/library.h"

#include "base/numbers.h"
#include "kernels_src/plan_builder.h"
#include "ops/product.h"

namespace gemmtune {
namespace {

constexpr int kChoices = 4;
constexpr int64_t kWorkspaceBytes = 32 * kMiB;  // What NVIDIA recommends for Hopper.

class CublasLt final : public Family {
 public:
  std::string name() const override { return "cublaslt"; }
  bool is_library() const override { return true; }

  std::vector<Config> Candidates(const Target& target) const override {
    const std::optional<Product> product = Product::Of(target.problem);
    if (target.device.backend() != v1::BACKEND_CUDA || target.device.library_version() == 0 ||
        !product.has_value() || product->grouping != Grouping::kNone) {
      return {};
    }
    std::vector<Config> configs;
    configs.reserve(kChoices);
    for (int choice = 0; choice < kChoices; ++choice) configs.push_back({{"choice", choice}});
    return configs;
  }

  std::optional<Skip> Check(const Target& /*target*/, const Config& /*config*/) const override {
    return std::nullopt;
  }

  // The heuristic's own order, at a rough guess of any recent GPU's speed.
  double Estimate(const Target& target, const Config& config) const override {
    const Work work = OperationOf(target.problem).Cost(target.problem);
    return 3 + std::max(work.flops / 6e8, work.bytes / 2.5e6) + config.at("choice");
  }

  std::vector<Source> Sources(const Target& /*target*/, const Config& /*config*/) const override {
    return {};
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    v1::Plan plan;
    v1::LibraryCall& call = *plan.add_steps()->mutable_library();
    *call.mutable_problem() = target.problem;
    call.set_choice(config.at("choice"));
    *plan.mutable_workspace_bytes() = Constant(kWorkspaceBytes);
    return plan;
  }
};

}  // namespace

const Family& CublasLtFamily() {
  static const CublasLt family;
  return family;
}

}  // namespace gemmtune
