#include "server/measure/placement.h"

#include <algorithm>

#include "ops/problem.h"

namespace gemmtune {
namespace {

// The least odd multiple of `unit` that is more than `bytes`.
int64_t OddMultipleAbove(int64_t bytes, int64_t unit) { return ((bytes / unit + 1) | 1) * unit; }

PlacedOperand Place(const Operand& operand, int stated_alignment, Packing packing, int64_t start) {
  const int unit = stated_alignment > 0 ? stated_alignment : BytesOf(operand.type);
  PlacedOperand placed{.operand = operand, .start = start, .offset = start + kGuardBytes};
  if (packing == Packing::kAwkward) {
    placed.offset += unit;
    placed.pitch = OddMultipleAbove(operand.RowBytes(), unit);
    placed.batch_stride = OddMultipleAbove(operand.rows * placed.pitch, unit);
  } else {
    placed.offset += stated_alignment % kFullAlignment;
    placed.pitch = RoundUp(operand.RowBytes(), unit);
    placed.batch_stride = operand.rows * placed.pitch;
  }
  placed.end = RoundUp(placed.offset + operand.batches * placed.batch_stride + kGuardBytes,
                       kWorkspaceAlignment);
  if (packing == Packing::kAwkward && operand.rows == 1) placed.pitch = 0;
  if (packing == Packing::kAwkward && operand.batches == 1) placed.batch_stride = 0;
  return placed;
}

}  // namespace

reference::Tensor PlacedOperand::TensorAt(std::byte* base) const {
  return {.data = reinterpret_cast<char*>(base + offset),
          .pitch = pitch,
          .batch_stride = batch_stride,
          .batches = operand.batches,
          .rows = operand.rows,
          .cols = operand.cols,
          .type = operand.type};
}

reference::Region PlacedOperand::RegionAt(std::byte* base) const {
  return {.data = reinterpret_cast<char*>(base + start), .bytes = end - start};
}

Placement::Placement(const v1::Problem& problem, Packing packing) : rows_(RowsOf(problem)) {
  for (const Operand& operand : OperationOf(problem).Operands(problem)) {
    operands_.push_back(Place(operand, AlignmentOf(problem.align(), operand.slot), packing,
                              operands_.empty() ? 0 : bytes()));
  }
}

const PlacedOperand* Placement::Find(v1::Slot slot) const {
  const auto found = std::ranges::find(
      operands_, slot, [](const PlacedOperand& placed) { return placed.operand.slot; });
  return found == operands_.end() ? nullptr : &*found;
}

reference::Tensor Placement::TensorAt(v1::Slot slot, std::byte* base) const {
  const PlacedOperand* const placed = Find(slot);
  return placed == nullptr ? reference::Tensor{} : placed->TensorAt(base);
}

int64_t Placement::ReferenceBytes() const {
  int64_t elements = 0;
  for (const PlacedOperand& placed : operands_) {
    const Operand& operand = placed.operand;
    if (IsResult(operand.slot)) elements += operand.batches * operand.rows * operand.cols;
  }
  return elements * BytesOf(v1::DATA_TYPE_F32);
}

Call Placement::CallAt(std::byte* base) const {
  Call call{.rows = rows_};
  for (const PlacedOperand& placed : operands_) {
    call.operands[placed.operand.slot] = {base + placed.offset, placed.pitch, placed.batch_stride};
  }
  return call;
}

}  // namespace gemmtune
