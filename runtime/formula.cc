#include "runtime/formula.h"

namespace gemmtune {
namespace {

Status CheckSlot(v1::Slot slot) {
  if (v1::Slot_IsValid(slot) && slot != v1::SLOT_UNSPECIFIED) return OkStatus();
  return BadInput("there is no operand {}", static_cast<int>(slot));
}

}  // namespace

StatusOr<Formula> Formula::From(const v1::Integer& integer) {
  if (integer.divisor() < 0) return BadInput("a divisor is {}", integer.divisor());
  Formula formula;
  formula.source_ = integer.source_case();
  if (integer.has_pitch() || integer.has_batch_stride()) {
    const v1::Slot slot = integer.has_pitch() ? integer.pitch() : integer.batch_stride();
    GT_RETURN_IF_ERROR(CheckSlot(slot));
    formula.index_ = slot;
  } else if (integer.has_scalar()) {
    if (integer.scalar() >= Call().scalars.size()) {
      return BadInput("there is no scalar {}", integer.scalar());
    }
    formula.index_ = integer.scalar();
  }
  formula.multiple_ = std::max<int64_t>(integer.rows_short_of(), 1);
  formula.rows_factor_ = std::max<int64_t>(integer.rows_factor(), 1);
  formula.divisor_ = std::max<int64_t>(integer.divisor(), 1);
  formula.multiplier_ = integer.multiplier() == 0 ? 1 : integer.multiplier();
  formula.addend_ = integer.addend();
  formula.cap_ = integer.cap();
  return formula;
}

StatusOr<Address> Address::From(const v1::Pointer& pointer) {
  if (pointer.has_operand()) GT_RETURN_IF_ERROR(CheckSlot(pointer.operand()));
  if (pointer.workspace_offset() < 0) {
    return BadInput("a workspace offset is {}", pointer.workspace_offset());
  }
  Address address;
  address.base_ = pointer.base_case();
  address.index_ = pointer.has_operand() ? int64_t{pointer.operand()} : pointer.workspace_offset();
  return address;
}

}  // namespace gemmtune
