#include "kernels_src/user/planner.h"

#include <algorithm>
#include <utility>

#include "kernels_src/user/reach.h"
#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

// Those that a kernel takes for granted: none if it is told every one that a call has, and else
// all. So it is checked on the very kind of operand that it will be given, padded or not.
std::vector<OperandStride> AssumedStrides(std::span<const v1::Argument> arguments,
                                          const v1::Problem& problem) {
  std::vector<OperandStride> strides;
  for (const Operand& operand : OperationOf(problem).Operands(WithRows(problem, 2))) {
    if (operand.rows > 1) strides.push_back({operand.slot, true});
    if (operand.batches > 1) strides.push_back({operand.slot, false});
  }
  const auto told = [&](const OperandStride& stride) {
    return std::ranges::any_of(
        arguments, [&](const v1::Argument& given) { return OperandStride::In(given) == stride; });
  };
  if (std::ranges::all_of(strides, told)) strides.clear();
  return strides;
}

// Operands that are promised more alignment than their rows' length gives them have gaps.
std::optional<Skip> CheckContiguous(const std::vector<Operand>& operands,
                                    const v1::Problem& problem) {
  for (const Operand& operand : operands) {
    const int alignment = AlignmentOf(problem.align(), operand.slot);
    if (alignment == 0 || operand.RowBytes() % alignment == 0) continue;
    return Skip{v1::TRIAL_STATUS_INDIVISIBLE,
                fmt::format("rows of {} bytes that are aligned to {} leave gaps in {}, but args "
                            "lacks the operands' strides",
                            operand.RowBytes(), alignment, NameOf(operand.slot))};
  }
  return std::nullopt;
}

}  // namespace

std::optional<OperandStride> OperandStride::In(const v1::Argument& argument) {
  const v1::Integer& integer = argument.integer();
  if (integer.has_pitch()) return OperandStride{integer.pitch(), true};
  if (integer.has_batch_stride()) return OperandStride{integer.batch_stride(), false};
  return std::nullopt;
}

int64_t OperandStride::BytesIn(const std::vector<Operand>& operands) const {
  const Operand& operand = *std::ranges::find(operands, slot, &Operand::slot);
  return operand.RowBytes() * (between_rows ? 1 : operand.rows);
}

void OperandStride::Require(const v1::Integer& bytes, v1::Needs& needs) const {
  v1::Spacing& spacing = *needs.add_spacings();
  spacing.set_operand(slot);
  *(between_rows ? spacing.mutable_pitch() : spacing.mutable_batch_stride()) = bytes;
  needs.set_feature_level(kSpacingsLevel);
}

ManifestPlanner::ManifestPlanner(const v1::UserKernel& kernel, const v1::Problem& problem,
                                 std::span<const v1::Argument> arguments)
    : assumed_(AssumedStrides(arguments, problem)), rules_(kernel, problem) {}

std::optional<Skip> ManifestPlanner::Check(const Target& target, const Config& values) const {
  const std::lock_guard lock(mutex_);
  const auto outcome = rules_.Apply(rules_.ValuesFor(target, values), target.device);
  if (const Skip* const skip = std::get_if<Skip>(&outcome)) return *skip;
  if (assumed_.empty()) return std::nullopt;
  return CheckContiguous(OperationOf(target.problem).Operands(target.problem), target.problem);
}

v1::Plan ManifestPlanner::MakePlan(const Target& target, const Config& values) const {
  const std::lock_guard lock(mutex_);
  std::vector<double> variables = rules_.ValuesFor(target, values);
  const Geometry tuned = std::get<Geometry>(rules_.Apply(variables, target.device));
  const Reach reach = FindReach(RowsOf(target.problem), [&](int64_t rows) {
    variables.front() = static_cast<double>(rows);
    return NumbersFor(variables, target.device, WithRows(target.problem, rows), tuned);
  });
  auto formula = reach.formulas.begin();

  v1::Plan plan;
  v1::Launch& launch = *plan.add_steps()->mutable_launch();
  for (size_t i = 0; i < tuned.grid.size(); ++i) *launch.add_grid() = *formula++;
  for (const int64_t threads : tuned.block) launch.add_block(static_cast<int>(threads));
  launch.set_shared_bytes(tuned.shared_bytes);

  v1::Needs& needs = *plan.mutable_needs();
  *needs.mutable_rows() = reach.rows;
  // Its blocks may wait on each other, and its grid may count the multiprocessors.
  needs.set_same_device(true);
  for (const OperandStride& stride : assumed_) stride.Require(*formula++, needs);
  return plan;
}

std::optional<std::vector<int64_t>> ManifestPlanner::NumbersFor(std::span<const double> values,
                                                                const v1::Device& device,
                                                                const v1::Problem& problem,
                                                                const Geometry& tuned) const {
  auto outcome = rules_.Apply(values, device);
  Geometry* const geometry = std::get_if<Geometry>(&outcome);
  if (geometry == nullptr || geometry->block != tuned.block ||
      geometry->shared_bytes != tuned.shared_bytes) {
    return std::nullopt;
  }
  std::vector<int64_t> numbers = std::move(geometry->grid);
  if (assumed_.empty()) return numbers;
  const std::vector<Operand> operands = OperationOf(problem).Operands(problem);
  if (CheckContiguous(operands, problem).has_value()) return std::nullopt;
  for (const OperandStride& stride : assumed_) numbers.push_back(stride.BytesIn(operands));
  return numbers;
}

}  // namespace gemmtune
