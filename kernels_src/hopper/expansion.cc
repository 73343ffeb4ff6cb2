#include "kernels_src/hopper/expansion.h"

#include "kernels_src/embedded.h"
#include "kernels_src/plan_builder.h"
#include "ops/row_range.h"

namespace gemmtune::hopper {
namespace {

// As in expand.cu and device/unpack.cuh.
constexpr int kThreads = 256;
constexpr int kGroupElements = 16;

bool ExpandsTokens(const Situation& situation) {
  return situation.packed || !situation.mx->weight_only;
}

int64_t ExpandedWeightRows(const Situation& situation) {
  return situation.packed ? 0 : situation.product.n;
}

// The weights come first in the workspace.
int64_t TokensOffset(const Situation& situation) {
  return RoundUp(ExpandedWeightRows(situation) * situation.KBytes(), 256);
}

int64_t BoxRows(const Situation& situation) { return RowRange::Of(situation.product.m).most; }

int64_t Boxes(const Situation& situation) { return situation.Steps() * kPackedStepBoxes; }

v1::Integer WorkspaceBytes(const Situation& situation) {
  if (situation.packed) return Constant(Boxes(situation) * BoxRows(situation) * kStepBytes);
  if (!ExpandsTokens(situation)) return Constant(TokensOffset(situation));
  return FromRows(1, situation.KBytes(), TokensOffset(situation));
}

}  // namespace

std::optional<v1::Pointer> ExpandedRows(const Situation& situation, v1::Slot slot) {
  if (!situation.mx.has_value() || situation.packed) return std::nullopt;
  if (slot == v1::SLOT_B) return InWorkspace(0);
  if (slot == v1::SLOT_A && ExpandsTokens(situation)) return InWorkspace(TokensOffset(situation));
  return std::nullopt;
}

v1::TensorMap MapOfTokenBoxes(const Variant& variant) {
  constexpr int kElementBytes = 2;
  v1::TensorMap map;
  *map.mutable_base() = InWorkspace(0);
  map.set_element_bytes(kElementBytes);
  *map.add_extents() = Constant(kStepBytes / kElementBytes);
  *map.add_extents() = FromRows();
  *map.add_extents() = Constant(Boxes(variant));
  *map.add_strides() = Constant(kStepBytes);
  *map.add_strides() = Constant(BoxRows(variant) * kStepBytes);
  for (const int extent : {kStepBytes / kElementBytes, variant.block_m, kPackedStepBoxes}) {
    map.add_box(extent);
  }
  map.set_swizzle_bytes(kStepBytes);
  return map;
}

Source ExpansionSource(const Situation& situation) {
  const std::string path = "kernels_src/hopper/expand.cu";
  return {.name = path,
          .text = EmbeddedSource(path),
          .definitions = {{"PACKED_TYPE", std::to_string(situation.mx->b_type)}}};
}

void AddExpansion(v1::Plan& plan, const Situation& situation) {
  const int64_t groups = situation.product.k / kGroupElements;
  const int64_t padded_groups =
      situation.packed ? situation.Steps() * situation.StepElements() / kGroupElements : groups;
  const int64_t weight_blocks = CeilDiv(ExpandedWeightRows(situation) * groups, kThreads);

  v1::Launch& launch =
      AddLaunch(plan, situation.packed ? "hopper_expand_boxes" : "hopper_expand_rows", 1);
  *launch.add_grid() = ExpandsTokens(situation)
                           ? PiecesOfRows(padded_groups, kThreads, weight_blocks)
                           : Constant(weight_blocks);
  launch.add_block(kThreads);
  launch.set_dependent(true);

  const auto add_matrix = [&](v1::Slot slot, v1::Slot scales, int alignment,
                              const v1::Integer& rows, int64_t offset) {
    if (slot == v1::SLOT_A && situation.mx->weight_only) {
      AddArguments(launch, PointerTo(slot), PitchOf(slot), v1::Pointer(), 0);
    } else {
      AddArguments(launch, PointerTo(slot), PitchOf(slot), PointerTo(scales), PitchOf(scales));
    }
    AddArguments(launch, alignment, rows, InWorkspace(offset));
  };
  add_matrix(v1::SLOT_B, v1::SLOT_B_SCALE, situation.align.b(), Constant(situation.product.n), 0);
  add_matrix(v1::SLOT_A, v1::SLOT_A_SCALE, situation.align.a(), FromRows(),
             TokensOffset(situation));
  AddArguments(launch, groups, padded_groups, weight_blocks, BoxRows(situation));
  *plan.mutable_workspace_bytes() = WorkspaceBytes(situation);
}

double ExpansionBytes(const Situation& situation) {
  const Product& product = situation.product;
  const double rows = ExpandedWeightRows(situation) + (ExpandsTokens(situation) ? product.m : 0);
  return rows * (situation.KBytes() + product.k * BitsOf(situation.mx->b_type) / 8.0);
}

}  // namespace gemmtune::hopper
