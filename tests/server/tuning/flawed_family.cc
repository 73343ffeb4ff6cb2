#include "tests/server/tuning/flawed_family.h"

#include <climits>
#include <map>

#include "base/numbers.h"
#include "base/text.h"
#include "kernels_src/framework/embedded.h"
#include "ops/gemm_spec.h"
#include "tests/support/arguments.h"

namespace gemmtune {
namespace {

int ValueOr(const Config& config, const std::string& name, int absent) {
  return config.contains(name) ? config.at(name) : absent;
}

const std::string& Text() {
  static const std::map<std::string, std::string> files = {
#include "tests/server/tuning/flawed.inc"
  };
  static const std::string text = EmbeddedSource("kernels_src/reference/portable.cuh") +
                                  files.at("tests/server/tuning/flaws.cuh") +
                                  files.at("tests/server/tuning/flawed.cu");
  return text;
}

}  // namespace

std::optional<Skip> FlawedFamily::Check(const Target& target, const Config& config) const {
  if (!config.contains("block_n")) return std::nullopt;
  return CheckDivides("N", target.problem.shape(1), config, "block_n");
}

double FlawedFamily::Estimate(const Target& target, const Config& config) const {
  const int64_t tiles = CeilDiv(target.problem.shape(0), ValueOr(config, "block_m", INT_MAX));
  return static_cast<double>(tiles * ValueOr(config, "estimate", 10));
}

std::vector<Source> FlawedFamily::Sources(const Target& /*target*/, const Config& config) const {
  return {{.name = "flawed.cu",
           .text = fmt::format("#define CLAIM {}\n{}", Quoted(claim_), Text()),
           .definitions = {{"VARIANT", std::to_string(ValueOr(config, "variant", 0))}}}};
}

v1::Plan FlawedFamily::MakePlan(const Target& target, const Config& config) const {
  ++plans_made_;
  const GemmSpec spec = *GemmSpec::Of(target.problem);
  const int sleep_ms = ValueOr(config, "sleep_ms", 0);
  v1::Plan plan;
  *plan.mutable_workspace_bytes() = Constant(16 + ValueOr(config, "workspace_mb", 0) * kMiB);
  v1::Launch& launch = AddLaunch(plan, "flawed");
  launch.set_shared_bytes(ValueOr(config, "scratch_mb", 0) * kMiB);
  for (const v1::Slot slot :
       {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT, v1::SLOT_BIAS, v1::SLOT_A_SCALE, v1::SLOT_B_SCALE}) {
    AddArgument(launch, View::Of(slot));
  }
  AddArguments(
      launch, PointerTo(v1::SLOT_ROW_COUNTS), InWorkspace(0), FromRows(), spec.n, spec.k,
      spec.batches, spec.b.element, spec.out_type, spec.grouping == Grouping::kContiguous,
      spec.zero_unused_rows, ValueOr(config, "flaw", kFlawless),
      sleep_ms == 0 ? Constant(0) : FromRows(ValueOr(config, "block_m", INT_MAX), sleep_ms));
  return plan;
}

}  // namespace gemmtune
