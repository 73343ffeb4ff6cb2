// The launch of a Hopper kernel. Its arguments are the fields of Params in device/settings.cuh.
#include <algorithm>
#include <cmath>

#include "kernels_src/hopper/expansion.h"
#include "kernels_src/hopper/product_family.h"
#include "kernels_src/plan_builder.h"

namespace gemmtune::hopper {
namespace {

// About what memory delivers in the gap between two kernels. More holds up the loads behind it.
constexpr int64_t kPrefetchBytes = 24 * kKiB;
// The tokens for packed weights are laid out in that gap, which makes it longer.
constexpr int64_t kPackedPrefetchBytes = 48 * kKiB;

// The matrices of one operand, moved in boxes whose rows are as wide as their swizzle.
v1::TensorMap MapOf(const Variant& variant, v1::Slot slot, int box_rows, int box_row_bytes) {
  const Operand operand = variant.product.Slots()[slot - v1::SLOT_A];
  const std::optional<v1::Pointer> expanded = ExpandedRows(variant, slot);
  const int element_bytes = BytesOf(operand.type);
  v1::TensorMap map;
  *map.mutable_base() = expanded.value_or(PointerTo(slot));
  map.set_element_bytes(element_bytes);
  *map.add_extents() = Constant(operand.cols);
  *map.add_extents() = slot == v1::SLOT_B ? Constant(operand.rows) : FromRows();
  *map.add_extents() = Constant(operand.batches);
  *map.add_strides() = expanded.has_value() ? Constant(variant.KBytes()) : PitchOf(slot);
  *map.add_strides() = operand.batches > 1 ? BatchStrideOf(slot) : Constant(0);
  for (const int extent : {box_row_bytes / element_bytes, box_rows, 1}) map.add_box(extent);
  map.set_swizzle_bytes(box_row_bytes);
  return map;
}

// As bytes. A row of a box of six-bit elements is too wide for a swizzle.
v1::TensorMap MapOfPackedWeights(const Variant& variant) {
  v1::TensorMap map = MapOf(variant, v1::SLOT_B, variant.block_n, kStepBytes);
  map.set_element_bytes(1);
  *map.mutable_extents(0) = Constant(variant.product.k * BitsOf(variant.mx->b_type) / 8);
  map.set_box(0, variant.WeightStepBytes());
  if (variant.WeightStepBytes() != kStepBytes) map.set_swizzle_bytes(0);
  return map;
}

// A cluster for each unit of work that the call may have, or as many as the device holds at once.
v1::Integer BlocksOf(const Variant& variant) {
  const Product& product = variant.product;
  const int64_t across = variant.UnitsAlongN() * variant.ClusterSize();
  const int64_t resident = int64_t{variant.device.multiprocessors()} * variant.ResidentBlocks();
  const int64_t clusters = std::max<int64_t>(resident / variant.ClusterSize(), 1);
  const int64_t cap = variant.persistent != 0 ? clusters * variant.ClusterSize() : 0;
  const int64_t unit_rows = int64_t{variant.block_m} * variant.cluster_m;
  if (product.grouping == Grouping::kStacked) {
    // Each group but one may add a tile that is not full.
    return FromRows(unit_rows, across, (product.batches - 1) * across, cap);
  }
  return FromRows(unit_rows, across * product.batches, 0, cap);
}

// The blocks that start at once share out kPrefetchBytes for each multiprocessor.
int64_t PrefetchSteps(const Variant& variant) {
  const double multiprocessors = variant.device.multiprocessors();
  const double blocks =
      std::min(variant.TypicalBlocks(), multiprocessors * variant.ResidentBlocks());
  const double step_bytes =
      blocks * variant.block_n / variant.cluster_m * variant.WeightStepBytes();
  const int64_t bytes = variant.packed ? kPackedPrefetchBytes : kPrefetchBytes;
  return std::lround(bytes * multiprocessors / step_bytes);
}

void AddTensorMaps(v1::Launch& launch, const Variant& variant) {
  const Product& product = variant.product;
  if (variant.packed) {
    AddArguments(launch, MapOfTokenBoxes(variant), MapOfPackedWeights(variant));
  } else if (variant.tma != 0) {
    AddArguments(launch,
                 MapOf(variant, v1::SLOT_A, variant.block_m / variant.cluster_n, kStepBytes),
                 MapOf(variant, v1::SLOT_B, variant.block_n / variant.cluster_m, kStepBytes));
  }
  if (variant.StoresByTma()) {
    AddArgument(launch, MapOf(variant, v1::SLOT_OUT, kStoreRows,
                              variant.StoreColumns() * BytesOf(product.out_type)));
  }
}

}  // namespace

v1::Plan PlanOf(const Variant& variant) {
  const Product& product = variant.product;
  v1::Plan plan;
  if (variant.mx.has_value()) AddExpansion(plan, variant);
  v1::Launch& launch = AddLaunch(plan, variant.swapped ? "hopper_few_rows" : "hopper_many_rows");
  *launch.add_grid() = BlocksOf(variant);
  if (variant.ClusterSize() > 1) launch.add_cluster(variant.ClusterSize());
  launch.add_block(variant.Threads());
  launch.set_shared_bytes(variant.SharedBytes());
  launch.set_dependent(true);

  AddTensorMaps(launch, variant);
  for (const v1::Slot slot :
       {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT, v1::SLOT_A_SCALE, v1::SLOT_B_SCALE}) {
    if (const std::optional<v1::Pointer> expanded = ExpandedRows(variant, slot)) {
      AddArguments(launch, *expanded, variant.KBytes(), 0);
    } else {
      AddOperand(launch, slot);
    }
  }
  AddArguments(launch, PointerTo(v1::SLOT_BIAS), PointerTo(v1::SLOT_ROW_COUNTS), FromRows(),
               product.n, variant.KBytes(), product.batches, variant.align.out(),
               product.zero_unused_rows);

  AddArguments(launch, variant.stages, variant.split_k, variant.cluster_m, variant.cluster_n,
               CeilDiv(variant.band, int64_t{variant.block_m} * variant.cluster_m),
               PrefetchSteps(variant), variant.preload);
  return plan;
}

}  // namespace gemmtune::hopper
