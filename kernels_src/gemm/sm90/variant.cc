#include "kernels_src/gemm/sm90/variant.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels_src/framework/embedded.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/framework/mixed_input.h"
#include "kernels_src/framework/parameters.h"
#include "kernels_src/steps/dequantize.h"
#include "kernels_src/steps/prepacked.h"
#include "ops/row_range.h"

namespace gemmtune::hopper {
namespace {

constexpr int kPieceSums = 16 * 8;
// Split-K partials up to this size have room of their own, which saves waiting for the cluster.
constexpr int64_t kMostSeparatePartialBytes = 36 * kKiB;
constexpr int kRegistersBesideAccumulators = 56;
constexpr int kUnpackingRegisters = 32;
// A tile of prepacked 4-bit weights can do without this many of those, and not spill.
constexpr int kSpareFourBitRegisters = 24;
// Up to this K, no sum of int8 products overflows 32 bits.
constexpr int64_t kLongestIntegerSum = 1 << 17;

constexpr auto kParameters = ParametersOf<Choices>({
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"warps", &Choices::warps},
    {"stages", &Choices::stages},
    {"split_k", &Choices::split_k},
    {"slices", &Choices::slices},
    {"cluster_m", &Choices::cluster_m},
    {"cluster_n", &Choices::cluster_n},
    {"band", &Choices::band},
    {"persistent", &Choices::persistent},
    {"ping_pong", &Choices::ping_pong},
    {"tma", &Choices::tma},
    {"realign", &Choices::realign},
    {"preload", &Choices::preload},
});

}  // namespace

Choices Choices::From(const Config& config) { return kParameters.From(config); }

FamilyContext FamilyContext::Of(const Target& target, Rows rows) {
  FamilyContext context{.target = target,
                        .spec = *GemmSpec::Of(target.problem),
                        .swapped = rows != Rows::kTokens,
                        .packed = rows == Rows::kPackedWeights,
                        .mixed = rows == Rows::kMixedInput};
  if (!context.spec.dequantizes()) return context;
  const GemmSpec& own = context.quantized.emplace(context.spec);
  const bool overflows = own.b.element == v1::DATA_TYPE_INT8 && own.k > kLongestIntegerSum;
  if (own.may_quantize && !context.mixed && !overflows) {
    context.spec = QuantizedSpec(own);
  } else {
    context.spec = DequantizedSpec(own);
    context.spec.constant_weights = context.in_registers() && own.constant_weights;
  }
  return context;
}

int FamilyContext::InputAlignment() const {
  const v1::Alignment& align = target.problem.align();
  if (!quantized.has_value()) return std::min(align.a(), align.b());
  if (packed) return align.b();
  return quantized->a.has_block_scales() || prepacked() ? kFullAlignment : align.a();
}

bool FamilyContext::WidthsDivideBy(int columns) const {
  return std::gcd(spec.n, std::gcd(spec.widths[0], spec.widths[1])) % columns == 0;
}

Config Variant::ToConfig() const {
  Config config = kParameters.ToConfig(*this);
  config["block_k"] = StepElements();
  return config;
}

bool Variant::HasSeveralWidths() const {
  const bool columns_suit =
      swapped ? spec.a_k_major && !grouped() && !in_registers() : spec.b_k_major;
  return tma != 0 && columns_suit && !spec.gated && spec.b.element != v1::DATA_TYPE_INT8 &&
         MmaColumns() > kWidthSpan;
}

int Variant::AccumulatorRegisters() const {
  const int rows = (swapped ? MultipliedWidth() : block_m) / (ping_pong != 0 ? 1 : Consumers());
  const bool promotes = spec.precise || (mixed && ScalesSums(*quantized, block_m));
  return (rows / kMmaRows + (promotes ? 1 : 0)) * CompiledColumns() / 2;
}

int Variant::Registers() const {
  return AccumulatorRegisters() + kRegistersBesideAccumulators +
         (in_registers() ? kUnpackingRegisters : 0) + (block_scaled() ? CompiledColumns() / 4 : 0);
}

int64_t Variant::StageScaleBytes() const {
  if (!mixed && !block_scaled()) return 0;
  const Format& format = quantized->b;
  const int64_t weights =
      (format.scale.rows == 1 ? MultipliedWidth() : kStagedBlocks * (spec.gated ? 2 : 1)) *
      StepScaleBytes(format);
  const int64_t tokens = mixed ? 0 : ((swapped ? CompiledColumns() : block_m) + 4) * sizeof(float);
  return RoundUp(weights + tokens, kKiB);  // The next stage's swizzle needs that alignment.
}

bool Variant::SuitsPrepacked() const {
  constexpr int kWarpRows = 16;
  // The warps of a warpgroup read scales each for itself, so each must release the stage.
  if (tma == 0 || ((mixed || block_scaled()) && Peers() > 2)) return false;
  if (spec.b.element == v1::DATA_TYPE_INT8) return MmaColumns() <= 32 || MmaColumns() % 16 == 0;
  if (!mixed && !block_scaled()) return true;
  const int most_registers = Consumers() <= 2   ? kRegistersOfTwoConsumers
                             : Consumers() == 3 ? kRegistersOfThreeConsumers
                                                : RegistersAtLaunch();
  if (swapped) return block_n % kWarpRows == 0 && Registers() <= most_registers;
  return ResultWidth() - std::gcd(ResultWidth(), kScaleBlock) <= kScaleBlock;
}

// A contiguous group may start at any row, and a box of packed tokens has several panels.
bool Variant::CutsLastBox() const {
  return tma != 0 && spec.a_k_major && spec.grouping != Grouping::kContiguous && !packed;
}

bool Variant::StoresVectors() const {
  return StoredAlignment() == kFullAlignment &&
         WidthsDivideBy(kFullAlignment / BytesOf(StoredType()));
}

bool Variant::StoresByTma() const { return !swapped && tma != 0 && StoresVectors(); }

// A lone consumer, or one with few tokens, loses as much at its barriers as whole lines save. A
// ring of four stages or fewer cannot spare one for the boxes.
bool Variant::StoresLines() const {
  constexpr int kLeastTokens = 64;
  constexpr int64_t kFewStages = 4;
  if (!swapped || Consumers() == 1 || CompiledColumns() < kLeastTokens ||
      BytesOf(StoredType()) != 2 || !StoresVectors()) {
    return false;
  }
  const int64_t room = target.device.shared_bytes() - kBarrierBytes - OverhangBytes();
  return (room - Consumers() * kLineStagingBytes) / StageBytes() >=
         std::min(room / StageBytes(), kFewStages);
}

int Variant::StoreColumns() const {
  const int widest = kStepBytes / BytesOf(StoredType());
  return HasSeveralWidths() ? widest : std::gcd(ResultWidth(), widest);
}

// Two boxes for each warp of three consumers would cost a stage. A step with block scales is long
// enough to do with few stages, so there the boxes get what those leave, up to the whole tile.
int64_t Variant::WarpStagingBytes() const {
  constexpr int64_t kBoxBytes = int64_t{kStoreRows} * kStepBytes;
  if (swapped) return 0;
  if (Consumers() != 2) return kBoxBytes;
  if (!block_scaled() || split_k > 1) return 2 * kBoxBytes;
  const int64_t room = target.device.shared_bytes() - kBarrierBytes - stages * StageBytes();
  const int64_t slabs = block_m / kMmaRows / (ping_pong != 0 ? 1 : Consumers());
  const int64_t of_tile = slabs * CeilDiv(ResultWidth() * BytesOf(StoredType()), kStepBytes);
  return std::clamp<int64_t>(room / (warps * kBoxBytes), 1, std::max<int64_t>(of_tile, 2)) *
         kBoxBytes;
}

bool Variant::HasRoomForPartials() const { return PartialBytes() <= kMostSeparatePartialBytes; }

int64_t Variant::FirstStage() const {
  if (split_k == 1 && StoresLines()) return kBarrierBytes + Consumers() * kLineStagingBytes;
  return kBarrierBytes + warps * WarpStagingBytes() +
         (HasRoomForPartials() ? RoundUp(PartialBytes(), kKiB) : 0);
}

// The tensor cores read past the last stage of a tile that uses fewer rows than they have.
int64_t Variant::OverhangBytes() const {
  return int64_t{MultipliedWidth() - block_n} * WeightStepBytes();
}

// What a CTA is sent of a split tile. See device/swapped_epilogue.cuh and device/warp_partials.cuh.
int64_t Variant::PartialBytes() const {
  if (split_k == 1) return 0;
  const int64_t sums = int64_t{block_m} * MultipliedWidth();
  return sizeof(float) * (swapped ? RoundUp(sums, split_k * kPieceSums)
                                  : sums / warps * CeilDiv(warps, split_k) * (split_k - 1));
}

int64_t Variant::SharedBytes() const {
  return FirstStage() + OverhangBytes() +
         std::max(stages * StageBytes(), HasRoomForPartials() ? 0 : PartialBytes());
}

int Variant::StagesFor(int blocks) const {
  const int64_t room =
      portable::SharedBytesOfEach(target.device, blocks) - FirstStage() - OverhangBytes();
  return std::min<int>(room / StageBytes(), kMostStages);
}

// The assembler is held to this count. Left free, it takes registers that cost an SM a CTA.
int Variant::BlocksThatRegistersHold() const {
  if (!swapped) return 1;
  const bool four_bits = mixed && BitsOf(quantized->b.element) == 4;
  const int registers = Registers() - (four_bits ? kSpareFourBitRegisters : 0);
  return std::clamp(kRegisterFile / (Threads() * registers), 1, 6);
}

int Variant::ResidentBlocks() const {
  return std::clamp<int>(portable::BlocksThatFit(target.device, SharedBytes()), 1,
                         BlocksThatRegistersHold());
}

// A cluster lies within one GPC, and those of a card differ in size. These shares are an H100's.
int64_t Variant::ClustersOfOneWave(int blocks) const {
  constexpr std::array kReachedOf132 = {132, 132, 117, 120, 110, 102, 105, 120};
  const int reached = blocks == 1 || ClusterSize() <= 2 ? kReachedOf132.at(ClusterSize() - 1) : 120;
  return std::max(multiprocessors() * reached / 132 * blocks / ClusterSize(), 1);
}

double Variant::TypicalUnitsAlongM() const {
  const int64_t unit_rows = UnitRows();
  if (!grouped()) return spec.batches * CeilDiv(spec.m, unit_rows);
  // Routers' counts are spread from about a third of their mean to five thirds of it.
  constexpr int kSamples = 16;
  const double mean = static_cast<double>(spec.TypicalRows()) / spec.TypicalBatches();
  double units = 0;
  for (int i = 0; i < kSamples; ++i) {
    const int64_t rows = std::lround(mean * (1 + 4.0 * i / (kSamples - 1)) / 3);
    units += CeilDiv(std::min(rows, spec.m), unit_rows);
  }
  return std::max(units / kSamples * spec.TypicalBatches(), 1.0);
}

Lowering Variant::Lowered() const {
  return {.target = target,
          .ahead = quantizes() ? Lowering::Ahead::kQuantize
                               : Lowering::AheadFor(dequantizes_ahead(), realign != 0),
          .partials = slices,
          .own_binaries = packed ? 2 : 1};
}

std::optional<Skip> Variant::Check() const {
  if (tma != 0 && realign == 0 && InputAlignment() < kFullAlignment) {
    return Skip{v1::TRIAL_STATUS_INDIVISIBLE,
                fmt::format("TMA needs rows that are aligned to {} bytes, not {}", kFullAlignment,
                            InputAlignment())};
  }
  if (auto skip = portable::CheckSharedBytes(target.device, SharedBytes())) return skip;
  const double most_rows = RowRange::Of(spec.m).most;
  const double blocks = MostTilesAlongM(spec, UnitRows()) * BlocksAcross();
  const double units = grouped() ? 0 : std::ceil(most_rows / UnitRows()) * UnitsAlongN();
  if (blocks > std::numeric_limits<int32_t>::max() || units > kMostUnits) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                "it has more tiles than a grid or its scheduler can count"};
  }
  return std::nullopt;
}

Source Variant::MakeSource() const {
  const std::string path =
      swapped ? "kernels_src/gemm/sm90/few_rows.cu" : "kernels_src/gemm/sm90/many_rows.cu";
  Source source{.name = path, .text = EmbeddedSource(path)};
  const auto define = [&](const char* name, int64_t value) {
    source.definitions[name] = std::to_string(value);
  };
  define("TYPE", spec.b.element);
  define("OUT_TYPE", StoredType());
  define("A_K_MAJOR", spec.a_k_major);
  define("B_K_MAJOR", spec.b_k_major);
  define("PACKED_TYPE", packed ? quantized->b.element : 0);
  define("MIXED_INPUT", mixed);
  define("SCALED", spec.b.has_row_scales());
  define("BLOCK_SCALED", block_scaled());
  define("STAGE_SCALE_BYTES", StageScaleBytes());
  define("PRECISE", spec.precise);
  define("BIAS", spec.bias && slices == 1);
  const bool prepacked_factors =
      mixed || (quantizes() && !block_scaled() && !CopiesRowScales(*quantized));
  define("PREPACKED_FACTORS", prepacked_factors);
  define("GROUPING", static_cast<int>(spec.grouping));
  define("SWAPPED", swapped);
  define("BLOCK_M", swapped ? CompiledColumns() : block_m);
  define("BLOCK_N", swapped ? MultipliedWidth() : CompiledColumns());
  if (HasSeveralWidths()) {
    source.definitions["MMA_WIDTHS"] = fmt::format("WIDTHS_TO_{}", CompiledColumns());
  }
  define("CONSUMERS", Consumers());
  define("PRODUCER_THREADS", ProducerThreads());
  define("SPLITS", CanSplit());
  define("PING_PONG", ping_pong);
  define("TMA", tma);
  define("MOVES_REGISTERS", MovesRegisters());
  define("CUTS_LAST_BOX", CutsLastBox());
  define("TMA_STORE", StoresByTma());
  define("WARP_STAGING_BYTES", WarpStagingBytes());
  if (tma == 0) define("COPY_BYTES", InputAlignment());
  if (swapped) {
    define("RAGGED",
           StoredType() != v1::DATA_TYPE_F32 && (StoredAlignment() < 8 || !WidthsDivideBy(4)));
    define("STORES_LINES", StoresLines());
    define("RESIDENT_BLOCKS", BlocksThatRegistersHold());
  } else {
    define("STORE_COLUMNS", StoreColumns());
  }
  source = WithParts(std::move(source), spec);
  if (mixed) return WithMixedInput(std::move(source), *quantized, block_m);
  return prepacked_factors ? WithFormat(std::move(source), quantized->b) : source;
}

}  // namespace gemmtune::hopper
