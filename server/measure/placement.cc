#include "server/measure/placement.h"

#include <algorithm>
#include <optional>

#include "ops/gemm_spec.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

// It is prime, so no slip by tiles or by 2^32 can hide.
constexpr int64_t kDistinctRows = 1021;

// The least odd multiple of `unit` that is more than `bytes`.
int64_t OddMultipleAbove(int64_t bytes, int64_t unit) { return ((bytes / unit + 1) | 1) * unit; }

Arranger Contiguous(const v1::Alignment& stated) {
  return [&stated](const Operand& operand, int alignment) -> Arrangement {
    const int64_t pitch = RoundUp(operand.RowBytes(), alignment);
    return {AlignmentOf(stated, operand.slot) % kFullAlignment, pitch, operand.rows * pitch};
  };
}

// Operands of one shape get different gaps, so that none can be read with another's pitch.
Arrangement Awkward(const Operand& operand, int alignment) {
  const int64_t gap = int64_t{2} * alignment * (operand.slot - v1::SLOT_A);
  const int64_t pitch = OddMultipleAbove(operand.RowBytes() + gap, alignment);
  return {alignment, operand.rows == 1 ? 0 : pitch,
          operand.batches == 1 ? 0 : OddMultipleAbove(operand.rows * pitch, alignment)};
}

PlacedOperand Place(const Operand& operand, const Arrangement& arrangement, int64_t start) {
  const int64_t offset = start + kGuardBytes + arrangement.offset;
  const int64_t bytes = (operand.batches - 1) * arrangement.batch_stride +
                        (operand.rows - 1) * arrangement.pitch + operand.RowBytes();
  return {.operand = operand,
          .start = start,
          .offset = offset,
          .end = RoundUp(offset + bytes + kGuardBytes, kWorkspaceAlignment),
          .pitch = arrangement.pitch,
          .batch_stride = arrangement.batch_stride};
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

Placement::Placement(const v1::Problem& problem, Packing packing)
    : Placement(problem, packing == Packing::kAwkward ? Awkward : Contiguous(problem.align())) {}

Placement::Placement(const v1::Problem& problem, const Arranger& arrange) : rows_(RowsOf(problem)) {
  for (const Operand& operand : OperationOf(problem).Operands(problem)) {
    const int alignment =
        std::max(AlignmentOf(problem.align(), operand.slot), BytesOf(operand.type));
    operands_.push_back(
        Place(operand, arrange(operand, alignment), operands_.empty() ? 0 : bytes()));
  }
}

Placement Placement::CutTo(const v1::Problem& fewer_rows) const {
  Placement cut = *this;
  cut.rows_ = RowsOf(fewer_rows);
  const std::vector<Operand> operands = OperationOf(fewer_rows).Operands(fewer_rows);
  for (size_t i = 0; i < operands.size(); ++i) cut.operands_.at(i).operand = operands[i];
  return cut;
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

int64_t Placement::InputBytes() const {
  int64_t bytes = 0;
  for (const PlacedOperand& placed : operands_) {
    if (!IsResult(placed.operand.slot)) bytes += placed.end - placed.start;
  }
  return bytes;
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

v1::Problem ProblemToSolve(const v1::Problem& problem) {
  const std::optional<GemmSpec> spec = GemmSpec::Of(problem);
  const bool repeats = spec.has_value() && !spec->grouped() && spec->m > kDistinctRows;
  return repeats ? WithRows(problem, kDistinctRows) : problem;
}

int64_t CheckingBytes(const v1::Problem& problem, Packing packing) {
  const Placement placement(problem, packing);
  return placement.bytes() + placement.CutTo(ProblemToSolve(problem)).ReferenceBytes();
}

}  // namespace gemmtune
