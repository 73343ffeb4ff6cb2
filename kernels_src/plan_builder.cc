#include "kernels_src/plan_builder.h"

namespace gemmtune {

v1::Integer Constant(int64_t value) {
  v1::Integer integer;
  integer.set_addend(value);
  return integer;
}

v1::Integer FromRows(int64_t divisor, int64_t multiplier, int64_t addend, int64_t cap) {
  v1::Integer integer;
  integer.set_rows(true);
  integer.set_divisor(divisor);
  integer.set_multiplier(multiplier);
  integer.set_addend(addend);
  integer.set_cap(cap);
  return integer;
}

v1::Integer PitchOf(v1::Slot slot) {
  v1::Integer integer;
  integer.set_pitch(slot);
  return integer;
}

v1::Integer BatchStrideOf(v1::Slot slot) {
  v1::Integer integer;
  integer.set_batch_stride(slot);
  return integer;
}

v1::Pointer PointerTo(v1::Slot slot) {
  v1::Pointer pointer;
  pointer.set_operand(slot);
  return pointer;
}

v1::Pointer InWorkspace(int64_t offset) {
  v1::Pointer pointer;
  pointer.set_workspace_offset(offset);
  return pointer;
}

v1::Launch& AddLaunch(v1::Plan& plan, const std::string& entry, int binary) {
  v1::Launch& launch = *plan.add_steps()->mutable_launch();
  launch.set_binary(binary);
  launch.set_entry(entry);
  launch.set_packed(true);
  return launch;
}

void AddArgument(v1::Launch& launch, const v1::Pointer& pointer) {
  *launch.add_arguments()->mutable_pointer() = pointer;
}

void AddArgument(v1::Launch& launch, const v1::Integer& integer) {
  *launch.add_arguments()->mutable_integer() = integer;
}

void AddArgument(v1::Launch& launch, const v1::TensorMap& map) {
  *launch.add_arguments()->mutable_tensor_map() = map;
}

void AddArgument(v1::Launch& launch, int64_t constant) { AddArgument(launch, Constant(constant)); }

void AddOperand(v1::Launch& launch, v1::Slot slot) {
  AddArguments(launch, PointerTo(slot), PitchOf(slot), BatchStrideOf(slot));
}

}  // namespace gemmtune
