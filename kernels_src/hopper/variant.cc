#include "kernels_src/hopper/variant.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/text.h"
#include "kernels_src/embedded.h"
#include "ops/row_range.h"

namespace gemmtune::hopper {
namespace {

constexpr int64_t kBarrierBytes = kKiB;
constexpr int64_t kWarpStagingBytes = 4 * kKiB;
constexpr int64_t kReservedSharedBytes = kKiB;  // The system's, in each block.
constexpr int kPieceSums = 16 * 8;              // See device/swapped_epilogue.cuh.
constexpr int kMostStages = 32;
constexpr int kRegistersBesideSums = 48;
constexpr int kUnpackingRegisters = 40;

constexpr std::array<std::pair<const char*, int Choices::*>, 12> kParameters = {{
    {"block_m", &Choices::block_m},
    {"block_n", &Choices::block_n},
    {"warps", &Choices::warps},
    {"stages", &Choices::stages},
    {"split_k", &Choices::split_k},
    {"cluster_m", &Choices::cluster_m},
    {"cluster_n", &Choices::cluster_n},
    {"band", &Choices::band},
    {"persistent", &Choices::persistent},
    {"ping_pong", &Choices::ping_pong},
    {"tma", &Choices::tma},
    {"preload", &Choices::preload},
}};

}  // namespace

Choices Choices::From(const Config& config) {
  Choices choices;
  for (const auto& [name, member] : kParameters) choices.*member = config.at(name);
  return choices;
}

std::optional<Situation> Situation::Of(const Target& target, Rows rows) {
  const bool packed = rows == Rows::kPackedWeights;
  const std::optional<MxProduct> mx = MxProduct::Of(target.problem);
  std::optional<Product> product = Product::Of(target.problem);
  if (mx.has_value()) {
    // Weights in the workspace are written by the kernel ahead.
    product = {.m = mx->m,
               .n = mx->n,
               .k = mx->k,
               .type = v1::DATA_TYPE_BF16,
               .out_type = mx->out_type,
               .constant_weights = packed && mx->constant_weights};
  }
  if (target.device.arch() != "sm_90" || !product.has_value() || !product->a_k_major ||
      !product->b_k_major || product->out_type == v1::DATA_TYPE_F32 ||
      (packed && !mx.has_value())) {
    return std::nullopt;
  }
  return Situation{target.device, target.problem.align(), *product, rows != Rows::kTokens, mx,
                   packed};
}

int Situation::InputAlignment() const {
  if (!mx.has_value()) return std::min(align.a(), align.b());
  if (packed) return align.b();
  return mx->weight_only ? align.a() : kFullAlignment;
}

Config Variant::ToConfig() const {
  Config config = {{"block_k", StepElements()}};
  for (const auto& [name, member] : kParameters) config[name] = this->*member;
  return config;
}

int Variant::SumRegisters() const {
  const int threads_of_tile = (ping_pong != 0 ? 1 : Consumers()) * kWarpgroupThreads;
  return block_m * block_n / threads_of_tile + (product.precise ? MmaColumns() / 2 : 0);
}

int Variant::Registers() const {
  return SumRegisters() + kRegistersBesideSums + (packed ? kUnpackingRegisters : 0);
}

bool Variant::StoresByTma() const {
  return !swapped && tma != 0 && align.out() == kFullAlignment &&
         product.n * BytesOf(product.out_type) % kFullAlignment == 0;
}

int Variant::StoreColumns() const { return std::gcd(block_n, 64); }

int64_t Variant::FixedSharedBytes() const {
  return kBarrierBytes + (swapped ? 0 : warps * kWarpStagingBytes);
}

// The parts of a split tile are kept where the stages were.
int64_t Variant::SharedBytes() const {
  const int64_t part_bytes =
      split_k > 1 ? RoundUp(block_m * block_n, split_k * kPieceSums) * sizeof(float) : 0;
  return FixedSharedBytes() + std::max(stages * StageBytes(), part_bytes);
}

int Variant::StagesFor(int blocks) const {
  const int64_t share = (device.shared_bytes() + kReservedSharedBytes) / blocks;
  return std::min<int>((share - kReservedSharedBytes - FixedSharedBytes()) / StageBytes(),
                       kMostStages);
}

int Variant::BlocksThatRegistersHold() const {
  if (!swapped) return 1;
  return std::clamp(kRegisterFile / (Threads() * Registers()), 1, 6);
}

int Variant::ResidentBlocks() const {
  const int64_t by_memory =
      (device.shared_bytes() + kReservedSharedBytes) / (SharedBytes() + kReservedSharedBytes);
  return std::clamp<int>(by_memory, 1, BlocksThatRegistersHold());
}

double Variant::TypicalUnitsAlongM() const {
  const int64_t unit_rows = int64_t{block_m} * cluster_m;
  if (!grouped()) return product.batches * CeilDiv(product.m, unit_rows);
  // Routers' counts are spread from about a third of their mean to five thirds of it.
  constexpr int kSamples = 16;
  const double mean = static_cast<double>(product.TypicalRows()) / product.batches;
  double units = 0;
  for (int i = 0; i < kSamples; ++i) {
    const int64_t rows = std::lround(mean * (1 + 4.0 * i / (kSamples - 1)) / 3);
    units += CeilDiv(std::min(rows, product.m), unit_rows);
  }
  return std::max(units / kSamples * product.batches, 1.0);
}

std::optional<Skip> Variant::Check() const {
  if (tma != 0 && InputAlignment() < kFullAlignment) {
    return Skip{v1::TRIAL_STATUS_INDIVISIBLE,
                fmt::format("TMA needs rows that are aligned to {} bytes, not {}", kFullAlignment,
                            InputAlignment())};
  }
  if (SharedBytes() > device.shared_bytes()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("it needs {} of shared memory, and a block may have {}",
                            FormatBytes(SharedBytes()), FormatBytes(device.shared_bytes()))};
  }
  const double most_rows = RowRange::Of(product.m).most;
  const double blocks = (most_rows / block_m + 2) * product.batches * UnitsAlongN() * ClusterSize();
  if (blocks > std::numeric_limits<int32_t>::max()) {
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT, "it has more tiles than a grid has blocks"};
  }
  return std::nullopt;
}

Source Variant::MakeSource() const {
  const std::string path =
      swapped ? "kernels_src/hopper/few_rows.cu" : "kernels_src/hopper/many_rows.cu";
  Source source{.name = path, .text = EmbeddedSource(path)};
  const auto define = [&](const char* name, int64_t value) {
    source.definitions[name] = std::to_string(value);
  };
  define("TYPE", product.type);
  define("OUT_TYPE", product.out_type);
  define("PACKED_TYPE", packed ? mx->b_type : 0);
  define("PRECISE", product.precise);
  define("BIAS", product.bias);
  define("GROUPING", static_cast<int>(product.grouping));
  define("SWAPPED", swapped);
  define("BLOCK_M", block_m);
  define("BLOCK_N", block_n);
  define("CONSUMERS", Consumers());
  define("PRODUCER_THREADS", ProducerThreads());
  define("PING_PONG", ping_pong);
  define("TMA", tma);
  define("TMA_STORE", StoresByTma());
  define("WARP_STAGING_BYTES", swapped ? 0 : kWarpStagingBytes);
  if (tma == 0) define("COPY_BYTES", InputAlignment());
  if (swapped) {
    define("RESIDENT_BLOCKS", BlocksThatRegistersHold());
  } else {
    define("STORE_COLUMNS", StoreColumns());
  }
  return source;
}

}  // namespace gemmtune::hopper
