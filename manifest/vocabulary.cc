#include "manifest/vocabulary.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>

#include <algorithm>

#include "ops/names.h"
#include "ops/operation.h"

namespace gemmtune {
namespace {

std::vector<Variable> ExtentsOf(const v1::Problem& problem) {
  const Operation& operation = OperationOf(problem);
  std::vector<Variable> extents;
  for (const std::string& name : operation.ExtentNames()) {
    extents.push_back({absl::AsciiStrToLower(name), problem.shape(std::ssize(extents))});
  }
  const std::vector<std::string> fields = operation.Fields();
  if (absl::c_linear_search(fields, "batch")) {
    extents.push_back({"batch", std::max<int64_t>(problem.batch(), 1)});
  }
  if (absl::c_linear_search(fields, "groups")) extents.push_back({"groups", problem.groups()});
  return extents;
}

}  // namespace

std::vector<Variable> VariablesOf(const v1::Problem& problem, const v1::Device& device) {
  std::vector<Variable> variables = ExtentsOf(problem);
  variables.push_back({"multiprocessors", device.multiprocessors()});
  return variables;
}

std::vector<std::string> NamesIn(const v1::UserKernel& kernel, const v1::Problem& problem) {
  std::vector<std::string> names;
  for (const Variable& variable : VariablesOf(problem, {})) names.push_back(variable.name);
  for (const v1::Parameter& parameter : kernel.params()) names.push_back(parameter.name());
  return names;
}

std::map<std::string, v1::Argument> ArgumentsOf(const v1::Problem& problem) {
  std::map<std::string, v1::Argument> arguments;
  for (const Variable& extent : ExtentsOf(problem)) {
    const bool is_rows = arguments.empty();
    v1::Integer& integer = *arguments[extent.name].mutable_integer();
    is_rows ? integer.set_rows(true) : integer.set_addend(extent.value);
  }
  for (const Operand& operand : OperationOf(problem).Operands(problem)) {
    const std::string name = NameOf(operand.slot);
    arguments[name].mutable_pointer()->set_operand(operand.slot);
    if (operand.slot == v1::SLOT_BIAS || operand.slot == v1::SLOT_ROW_COUNTS) continue;
    // Strides count elements, or bytes where those hold several.
    v1::Integer stride;
    stride.set_divisor(std::max(BytesOf(operand.type), 1));
    stride.set_pitch(operand.slot);
    *arguments[name + "_row_stride"].mutable_integer() = stride;
    stride.set_batch_stride(operand.slot);
    *arguments[name + "_batch_stride"].mutable_integer() = stride;
  }
  return arguments;
}

}  // namespace gemmtune
