// The launch of a Hopper kernel, and the steps around it.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/plan_builder.h"
#include "kernels_src/gemm/sm90/family.h"
#include "kernels_src/gemm/sm90/token_boxes.h"

namespace gemmtune::hopper {
namespace {

// About what memory delivers in the gap between two kernels. More holds up the loads behind it.
constexpr int64_t kPrefetchBytes = 48 * kKiB;

// This feature level has TensorMap.cut_lines.
constexpr int kCutBoxLevel = 3;

// Matrices of `lines` by `columns`, moved in boxes whose lines are as wide as their swizzle.
struct Boxes {
  v1::DataType type;
  v1::Integer columns;
  v1::Integer lines;
  int64_t matrices;
  int box_columns;
  int box_lines;

  v1::TensorMap In(const View& view) const {
    v1::TensorMap map;
    *map.mutable_base() = view.data;
    map.set_element_bytes(BytesOf(type));
    for (const v1::Integer& extent : {columns, lines, Constant(matrices)}) {
      *map.add_extents() = extent;
    }
    *map.add_strides() = view.pitch;
    *map.add_strides() = matrices > 1 ? view.batch_stride : Constant(0);
    for (const int extent : {box_columns, box_lines, 1}) map.add_box(extent);
    map.set_swizzle_bytes(box_columns * BytesOf(type));
    return map;
  }
};

int64_t MatricesOfRows(const GemmSpec& spec) {
  return spec.grouping == Grouping::kContiguous ? 1 : spec.batches;
}

// A box is one CTA's share of a panel. See device/layout.cuh.
Boxes InputBoxes(const Variant& variant, v1::Slot slot, int part = 0) {
  const GemmSpec spec = variant.spec.Part(part);
  const bool tokens = slot == v1::SLOT_A;
  const v1::Integer rows = tokens ? FromRows() : Constant(spec.n);
  const int64_t matrices = tokens ? MatricesOfRows(spec) : spec.batches;
  const int tile = tokens ? variant.block_m : variant.ResultWidth();
  const int sharers = tokens ? variant.cluster_n : variant.cluster_m;
  const int step = kStepBytes / BytesOf(spec.b.element);
  if (tokens ? spec.a_k_major : spec.b_k_major) {
    return {spec.b.element, Constant(spec.k), rows, matrices, step, tile / sharers};
  }
  return {spec.b.element, rows, Constant(spec.k), matrices, std::gcd(tile, step), step / sharers};
}

// The map of packed weights treats them as bytes. Only a line of 128 is swizzled, as others need
// not be.
std::optional<v1::TensorMap> MapOfWeights(const Variant& variant, const Inputs& inputs, int part) {
  if (variant.tma == 0 || part >= variant.spec.parts()) return std::nullopt;
  View weights = part == 0 ? inputs.b : View::Of(kWeightSlots[part]);
  if (variant.prepacked()) weights.pitch = inputs.b.pitch;
  v1::TensorMap map = InputBoxes(variant, v1::SLOT_B, part).In(weights);
  if (!variant.in_registers()) return map;
  const GemmSpec& own = *variant.quantized;
  map.set_element_bytes(1);
  *map.mutable_extents(0) =
      Constant(variant.mixed ? own.Packing().row_bytes : own.k * BitsOf(own.b.element) / 8);
  map.set_box(0, variant.WeightStepBytes());
  if (variant.WeightStepBytes() != kStepBytes) map.set_swizzle_bytes(0);
  return map;
}

std::optional<v1::TensorMap> MapOfResult(const Variant& variant, const View& out, int part) {
  if (!variant.StoresByTma() || part >= ResultsOf(variant.spec)) return std::nullopt;
  const Boxes boxes{variant.StoredType(),
                    Constant(variant.spec.Part(part).n),
                    FromRows(),
                    MatricesOfRows(variant.spec) * variant.slices,
                    variant.StoreColumns(),
                    kStoreRows};
  return boxes.In(part == 0 ? out : View::Of(kResultSlots[part]));
}

// The steps around the GEMM may have moved its first weights and result.
GemmParts MatricesOf(const Variant& variant, const Inputs& inputs, const View& out) {
  GemmParts matrices =
      GemmPartsOf(variant.quantized.value_or(variant.spec), variant.block_n * variant.cluster_n);
  matrices.parts[0].b = inputs.b;
  matrices.parts[0].out = out;
  return matrices;
}

// A cluster for each unit of work that the call may have, or as many as the device holds at once.
v1::Integer ClustersOf(const Variant& variant) {
  const GemmSpec& spec = variant.spec;
  const int64_t across = variant.UnitsAlongN() * variant.slices;
  const int64_t cap =
      variant.persistent != 0 ? variant.ClustersOfOneWave(variant.ResidentBlocks()) : 0;
  return ForEachTileAlongM(spec, variant.UnitRows(), across, cap);
}

// Weights that are read once, by a few tiles that run together, should not push anything else out
// of L2.
bool ReadsWeightsOnce(const Variant& variant) {
  constexpr int kFewTiles = 4;
  const int64_t rows = variant.grouped() ? variant.TypicalRows() : variant.spec.m;
  return rows <=
         std::min<int64_t>(kFewTiles * variant.block_m, RoundUp(variant.band, variant.UnitRows()));
}

// The CTAs that start at once share out kPrefetchBytes for each SM.
int64_t PrefetchSteps(const Variant& variant) {
  if (variant.preload != 0) return 0;
  const double multiprocessors = variant.multiprocessors();
  const double blocks =
      std::min(variant.TypicalBlocks(), multiprocessors * variant.ResidentBlocks());
  const double step_bytes =
      blocks * variant.block_n / variant.cluster_m * variant.WeightStepBytes();
  return std::lround(kPrefetchBytes * multiprocessors / step_bytes);
}

Tiling TilingOf(const Variant& variant) {
  const int64_t k_splits = int64_t{variant.split_k} * variant.slices;
  return {.stages = variant.stages,
          .split_k = variant.split_k,
          .cluster_m = variant.cluster_m,
          .cluster_n = variant.cluster_n,
          .block_m = variant.block_m,
          .block_n = variant.block_n,
          .first_stage = variant.FirstStage(),
          .units_n = variant.UnitsAlongN(),
          .steps = variant.Steps() / k_splits,
          .longer_splits = variant.Steps() % k_splits,
          .evict_first = ReadsWeightsOnce(variant),
          .preload = variant.preload != 0,
          .prefetch = PrefetchSteps(variant),
          .band = CeilDiv(variant.band, variant.UnitRows())};
}

void AddGemm(const Variant& variant, v1::Plan& plan, const Inputs& inputs, const View& out) {
  const GemmSpec& spec = variant.spec;
  std::optional<v1::TensorMap> a_map;
  if (variant.tma != 0) {
    a_map = variant.packed ? AddTokenBoxes(plan, variant, /*binary=*/1)
                           : InputBoxes(variant, v1::SLOT_A).In(inputs.a);
  }
  std::optional<v1::TensorMap> last_a_map;
  if (variant.CutsLastBox()) {
    *last_a_map.emplace(*a_map).mutable_cut_lines() =
        RowsShortOf(variant.block_m / variant.cluster_n);
    RequireFeatureLevel(plan, kCutBoxLevel);
  }
  const auto b_map = std::bind_front(MapOfWeights, std::cref(variant), std::cref(inputs));
  const auto out_map = std::bind_front(MapOfResult, std::cref(variant), std::cref(out));

  v1::Launch& launch = portable::AddGpuLaunch(
      plan, variant.target.device, variant.swapped ? "hopper_few_rows" : "hopper_many_rows",
      variant.Threads());
  *launch.add_grid() = ClustersOf(variant);
  if (variant.ClusterSize() > 1) {
    for (const int extent : {variant.Peers(), variant.split_k})
      *launch.add_grid() = Constant(extent);
    for (const int extent : {1, variant.Peers(), variant.split_k}) launch.add_cluster(extent);
  }
  launch.set_shared_bytes(variant.SharedBytes());
  portable::SetCarveout(launch, v1::CARVEOUT_SHARED);

  AddParams(launch, Params{.a_map = a_map,
                           .b_maps = {b_map(0), b_map(1), b_map(2)},
                           .out_maps = {out_map(0), out_map(1), out_map(2)},
                           .last_a_map = last_a_map,
                           .tiling = TilingOf(variant),
                           .m = FromRows(),
                           .units_m = FromRows(variant.UnitRows()),
                           .units = FromRows(variant.UnitRows(),
                                             variant.UnitsAlongN() * variant.slices * spec.batches),
                           .clusters = ClustersOf(variant),
                           .slices = variant.slices,
                           .split_k_reciprocal = CeilDiv(1 << 16, variant.split_k),
                           .out_alignment = variant.StoredAlignment(),
                           .a = inputs.a,
                           .a_scale = inputs.a_scale,
                           .b_scale = inputs.b_scale,
                           .row_counts = v1::SLOT_ROW_COUNTS,
                           .k_bytes = variant.KBytes(),
                           .groups = spec.batches,
                           .zero_unused_rows = spec.zero_unused_rows,
                           .matrices = MatricesOf(variant, inputs, out)});
}

}  // namespace

std::vector<Source> SourcesOf(const Variant& variant) {
  std::vector<Source> own = {variant.MakeSource()};
  if (variant.packed) own.push_back(TokenBoxesSource(variant));
  return variant.Lowered().Sources(std::move(own));
}

v1::Plan PlanOf(const Variant& variant) {
  return variant.Lowered().Plan(std::bind_front(AddGemm, variant));
}

}  // namespace gemmtune::hopper
