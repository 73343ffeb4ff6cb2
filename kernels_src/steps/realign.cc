#include "kernels_src/steps/realign.h"

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/plan_builder.h"
#include "kernels_src/steps/step.h"
#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace steps {
namespace {

bool IsCopied(const v1::Problem& problem, v1::Slot slot) {
  return AlignmentOf(problem.align(), slot) < kFullAlignment;
}

// Rows start on a line of the cache, or on a sector of one, where that wastes little.
int64_t CopiedPitch(int64_t row_bytes) {
  return RoundUp(row_bytes, row_bytes > 256 ? 128 : row_bytes > 16 ? 32 : kVectorBytes);
}

// Adds the blocks that make the copy to `launch`, and points `copy` at it, if one is needed.
Copy AddCopy(v1::Plan& plan, v1::Launch& launch, const v1::Problem& problem, v1::Slot slot,
             View& copy) {
  const Operand most = OperandAt(WithRows(problem, RowRange::Of(RowsOf(problem)).most), slot);
  const Operand least = OperandAt(WithRows(problem, 1), slot);
  const Pieces pieces =
      Pieces::Of(CeilDiv(most.RowBytes(), kVectorBytes), kCopiedVectors, kEnds + 1);

  int64_t blocks = 0;
  if (IsCopied(problem, slot)) {
    const int64_t pitch = CopiedPitch(most.RowBytes());
    copy = {Reserve(plan, most.batches * most.rows * pitch), Constant(pitch),
            Constant(most.rows * pitch)};
    blocks = CeilDiv(most.batches * most.rows * pieces.workers, kThreads);
  }
  // An extent is a constant, or grows in step with the call's rows.
  const auto extent = [](int64_t of_one_row, int64_t of_most_rows) {
    return of_one_row == of_most_rows ? Constant(of_one_row) : FromRows(1, of_one_row);
  };
  *launch.mutable_grid(0) = Constant(launch.grid(0).addend() + blocks);
  return {.from = slot,
          .to = copy,
          .matrices = most.batches,
          .rows = extent(least.rows, most.rows),
          .row_bytes = extent(least.RowBytes(), most.RowBytes()),
          .alignment = AlignmentOf(problem.align(), slot),
          .lanes = pieces.lanes,
          .blocks = blocks};
}

}  // namespace
}  // namespace steps

Source RealignmentSource() { return EmbeddedKernel("kernels_src/steps/realign.cu"); }

Inputs AddRealignment(v1::Plan& plan, const Target& target, int binary) {
  const v1::Problem& problem = target.problem;
  if (!steps::IsCopied(problem, v1::SLOT_A) && !steps::IsCopied(problem, v1::SLOT_B)) return {};
  v1::Launch& launch =
      portable::AddGpuLaunch(plan, target.device, "realign", steps::kThreads, binary);
  launch.add_grid();
  Inputs inputs;
  AddParams(launch,
            steps::Copies{.a = steps::AddCopy(plan, launch, problem, v1::SLOT_A, inputs.a),
                          .b = steps::AddCopy(plan, launch, problem, v1::SLOT_B, inputs.b)});
  return inputs;
}

double RealignmentEstimate(const Target& target) {
  double bytes = 0;
  for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B}) {
    if (!steps::IsCopied(target.problem, slot)) continue;
    const Operand operand = steps::OperandAt(target.problem, slot);
    bytes += operand.Bytes() + static_cast<double>(operand.batches * operand.rows *
                                                   steps::CopiedPitch(operand.RowBytes()));
  }
  return bytes == 0 ? 0 : steps::StepMicros(target.device, bytes);
}

}  // namespace gemmtune
