#include "kernels_src/user/triton_arguments.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels_src/framework/plan_builder.h"
#include "kernels_src/user/planner.h"
#include "manifest/triton.h"
#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

// Triton's own launcher looks for no greater divisor.
constexpr int64_t kGreatestHint = 16;
// The winner's check pads each row and each matrix by less than this.
constexpr int64_t kPaddingBytes = 4 * int64_t{kFullAlignment};

const char* TritonTypeOf(v1::DataType type, const v1::Device& device) {
  switch (type) {
    case v1::DATA_TYPE_BF16:
      return "bf16";
    case v1::DATA_TYPE_F16:
      return "fp16";
    case v1::DATA_TYPE_F32:
      return "fp32";
    case v1::DATA_TYPE_E4M3:
      return UsesFnuz(device.arch()) ? "fp8e4b8" : "fp8e4nv";
    case v1::DATA_TYPE_INT64:
      return "i64";
    case v1::DATA_TYPE_INT32:
      return "i32";
    default:
      return "u8";  // Packed types and their scales are bytes.
  }
}

const char* IntegerTypeFor(int64_t value) { return std::in_range<int32_t>(value) ? "i32" : "i64"; }

Operand OperandIn(const v1::Problem& problem, v1::Slot slot) {
  const std::vector<Operand> operands = OperationOf(problem).Operands(problem);
  return *std::ranges::find(operands, slot, &Operand::slot);
}

int64_t ElementBytesOf(const Operand& operand) { return std::max(BytesOf(operand.type), 1); }

// A contiguous operand's stride with a little padding, in bytes.
int64_t PaddedStride(const OperandStride& stride, const Operand& operand) {
  const int64_t pitch = operand.RowBytes() + kPaddingBytes;
  return stride.between_rows ? pitch : pitch * operand.rows + kPaddingBytes;
}

v1::TritonArgument SeenByTriton(const v1::Argument& argument, const Target& target) {
  const v1::Problem& problem = target.problem;
  v1::TritonArgument seen;
  if (argument.has_pointer()) {
    const v1::Slot slot = argument.pointer().operand();
    seen.set_type(std::string("*") + TritonTypeOf(OperandIn(problem, slot).type, target.device));
    seen.set_divisibility(AlignmentOf(problem.align(), slot));
  } else if (const std::optional<OperandStride> stride = OperandStride::In(argument)) {
    const Operand largest =
        OperandIn(WithRows(problem, RowRange::Of(RowsOf(problem)).most), stride->slot);
    const int64_t bytes = ElementBytesOf(largest);
    const bool taken = stride->between_rows || largest.batches > 1;
    seen.set_type(IntegerTypeFor(taken ? PaddedStride(*stride, largest) / bytes : 0));
    seen.set_divisibility(static_cast<int>(AlignmentOf(problem.align(), stride->slot) / bytes));
  } else if (argument.integer().has_rows()) {
    seen.set_type("i32");
  } else {
    const int64_t value = argument.integer().addend();
    seen.set_type(IntegerTypeFor(value));
    seen.set_divisibility(static_cast<int>(std::gcd(value % kGreatestHint, kGreatestHint)));
    seen.set_value(std::to_string(value));
  }
  return seen;
}

}  // namespace

std::vector<v1::Argument> TritonPlanArguments(const v1::UserKernel& kernel, const Target& target) {
  const std::map<std::string, v1::Argument> known =
      TritonArgumentsOf(target.problem, target.device);
  std::vector<v1::Argument> arguments;
  arguments.reserve(kernel.args_size());
  for (const std::string& name : kernel.args()) {
    const auto number = NumberIn(name);
    if (!number.has_value()) {
      arguments.push_back(known.at(name));
      continue;
    }
    const float* const real = std::get_if<float>(&*number);
    *arguments.emplace_back().mutable_integer() =
        Constant(real != nullptr ? std::bit_cast<uint32_t>(*real) : std::get<int64_t>(*number));
  }
  return arguments;
}

std::vector<v1::TritonArgument> TritonSignature(const v1::UserKernel& kernel,
                                                const Target& target) {
  const std::vector<v1::Argument> arguments = TritonPlanArguments(kernel, target);
  std::vector<v1::TritonArgument> signature(arguments.size());
  for (int i = 0; i < kernel.args_size(); ++i) {
    const auto number = NumberIn(kernel.args(i));
    if (number.has_value() && std::holds_alternative<float>(*number)) {
      signature[i].set_type("fp32");
      signature[i].set_value(fmt::format("{:#}", std::get<float>(*number)));
    } else {
      signature[i] = SeenByTriton(arguments[i], target);
    }
    signature[i].set_name(kernel.args(i));
  }
  return signature;
}

void LimitStride(const v1::Argument& argument, const v1::Problem& problem, v1::Needs& needs) {
  const std::optional<OperandStride> stride = OperandStride::In(argument);
  if (!stride.has_value()) return;
  const Operand operand = OperandIn(WithRows(problem, needs.rows().most()), stride->slot);
  const int64_t steps = stride->between_rows ? operand.rows : operand.batches;
  if (steps == 1) return;
  // A batch's two strides share the offsets' range.
  const int64_t elements =
      std::numeric_limits<int32_t>::max() / steps / (operand.batches > 1 ? 2 : 1);
  v1::Integer limited = stride->between_rows ? PitchOf(stride->slot) : BatchStrideOf(stride->slot);
  // A kernel that is right for a larger operand has widened its offsets itself.
  limited.set_cap(std::max(elements * ElementBytesOf(operand), PaddedStride(*stride, operand)));
  stride->Require(limited, needs);
}

}  // namespace gemmtune
