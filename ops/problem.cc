#include "ops/problem.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <bit>
#include <string>

#include "base/text.h"
#include "ops/names.h"

namespace gemmtune {
namespace {

// More than any device holds, and little enough that no sum of offsets overflows.
constexpr double kMostOperandBytes = 0x1p50;

Status CheckFields(const v1::Problem& problem, const Operation& operation) {
  const google::protobuf::Reflection& reflection = *v1::Problem::GetReflection();
  // Dropping a field would tune one problem and answer for another.
  if (!reflection.GetUnknownFields(problem).empty()) {
    return BadInput("the problem has a field that this release does not know");
  }
  std::vector<std::string> allowed = operation.Fields();
  allowed.insert(allowed.end(), {"op", "shape", "dtype", "out_dtype", "align"});
  std::vector<const google::protobuf::FieldDescriptor*> present;
  reflection.ListFields(problem, &present);
  for (const google::protobuf::FieldDescriptor* field : present) {
    if (!absl::c_linear_search(allowed, field->name())) {
      return BadInput("{} does not apply to {}", field->name(), NameOf(problem.op()));
    }
  }
  return OkStatus();
}

// The operation has refused unknown types by now, with a list of those that it takes.
Status CheckEnums(const v1::Problem& problem) {
  const google::protobuf::Descriptor& fields = *v1::Problem::descriptor();
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* const field = fields.field(i);
    if (field->enum_type() == nullptr) continue;
    const int value = v1::Problem::GetReflection()->GetEnumValue(problem, field);
    if (field->enum_type()->FindValueByNumber(value) == nullptr) {
      return BadInput("{} {} is unknown", field->name(), value);
    }
  }
  return OkStatus();
}

// Returns the slot whose entry of v1::Alignment holds for this one too, if any does.
v1::Slot AlignedLike(v1::Slot slot) {
  if (absl::c_linear_search(kWeightSlots, slot)) return v1::SLOT_B;
  if (absl::c_linear_search(kResultSlots, slot) || slot == v1::SLOT_RESIDUAL) return v1::SLOT_OUT;
  return slot == v1::SLOT_A ? slot : v1::SLOT_UNSPECIFIED;
}

Status CompleteAlignment(v1::Problem& problem, const std::vector<Operand>& operands) {
  v1::Alignment complete;
  for (const Operand& operand : operands) {
    const v1::Slot like = AlignedLike(operand.slot);
    if (like == v1::SLOT_UNSPECIFIED) continue;
    int bytes = AlignmentOf(problem.align(), like);
    if (bytes == 0)
      bytes =
          CommonAlignment(AlignmentOf(complete, like) | (operand.flat ? 0 : operand.RowBytes()));
    if (like == v1::SLOT_A) complete.set_a(bytes);
    if (like == v1::SLOT_B) complete.set_b(bytes);
    if (like == v1::SLOT_OUT) complete.set_out(bytes);
    const int least = std::max(BytesOf(operand.type), 1);
    if (bytes < least || bytes > kFullAlignment ||
        !std::has_single_bit(static_cast<unsigned>(bytes))) {
      return BadInput("the alignment of {} is {}, but must be a power of two from {} to {}",
                      NameOf(operand.slot), bytes, least, kFullAlignment);
    }
  }
  *problem.mutable_align() = complete;
  return OkStatus();
}

double TotalBytes(const std::vector<Operand>& operands) {
  double bytes = 0;
  for (const Operand& operand : operands) bytes += operand.Bytes();
  return bytes;
}

}  // namespace

StatusOr<v1::Problem> Normalize(v1::Problem problem) {
  if (problem.op() == v1::OPERATION_UNSPECIFIED) problem.set_op(v1::OPERATION_GEMM);
  const Operation* const operation = FindOperation(problem.op());
  if (operation == nullptr) {
    return BadInput("this release does not have the operation {}", NameOf(problem.op()));
  }
  GT_RETURN_IF_ERROR(CheckFields(problem, *operation));
  GT_RETURN_IF_ERROR(operation->CheckShape(problem));
  GT_RETURN_IF_ERROR(operation->Complete(problem));
  GT_RETURN_IF_ERROR(CheckEnums(problem));
  const std::vector<Operand> operands = operation->Operands(problem);
  if (const double bytes = TotalBytes(operands); bytes > kMostOperandBytes) {
    return BadInput("the operands of shape {} take {}, which no device holds",
                    fmt::join(problem.shape(), "x"), FormatBytes(bytes));
  }
  GT_RETURN_IF_ERROR(CompleteAlignment(problem, operands));
  return problem;
}

v1::Problem WithRows(v1::Problem problem, int64_t rows) {
  problem.set_shape(0, rows);
  return problem;
}

int AlignmentOf(const v1::Alignment& alignment, v1::Slot slot) {
  switch (AlignedLike(slot)) {
    case v1::SLOT_A:
      return alignment.a();
    case v1::SLOT_B:
      return alignment.b();
    case v1::SLOT_OUT:
      return alignment.out();
    default:
      return 0;
  }
}

double OperandBytes(const v1::Problem& problem) {
  return TotalBytes(OperationOf(problem).Operands(problem));
}

}  // namespace gemmtune
