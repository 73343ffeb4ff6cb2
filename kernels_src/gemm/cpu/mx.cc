#include "base/numbers.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/gemm/cpu/params.cuh"
#include "kernels_src/gemm/cpu/tiled_family.h"
#include "ops/gemm_spec.h"

namespace gemmtune::cpu {
namespace {

constexpr double kCyclesToDequantize = 1.5;

// It serves every quantized format, of which MX gave it its name.
class MxFamily final : public GemmFamily {
 public:
  MxFamily()
      : GemmFamily("cpu_mx", {.inputs = {formats::kBf16, formats::kF16},
                              .results = {v1::DATA_TYPE_BF16, v1::DATA_TYPE_F16},
                              .features = GemmSupport::kDequantize | GemmSupport::kBias |
                                          GemmSupport::kActivation}) {}

  std::optional<Skip> Check(const Target&, const Config&) const override { return std::nullopt; }

  std::vector<Source> Sources(const Target& target, const Config& /*config*/) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    const Source source = EmbeddedKernel("kernels_src/gemm/cpu/mx.cu",
                                         {{"TOKEN_TYPE", DequantizedSpec(spec).a.element},
                                          {"OUT_TYPE", spec.out_type},
                                          {"LANES", Vectors::Of(target.device).lanes}});
    return {WithActivation(WithFormat(source, spec.b), spec)};
  }

  double Estimate(const Target& target, const Config& config) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    const double down = CeilDiv(spec.m, config.at("block_m"));
    const double across = CeilDiv(spec.n, config.at("block_n"));
    const double expanded = across * spec.m + down * spec.n;
    const double vectors = 1.0 * spec.m * spec.n / Vectors::Of(target.device).lanes;
    return Micros(target, spec.k * (kCyclesToDequantize * expanded + vectors), down * across);
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    const int64_t block_m = config.at("block_m");
    const int64_t block_n = config.at("block_n");
    const int64_t block_k = config.at("block_k");
    v1::Plan plan;
    v1::Launch& launch = AddLaunch(plan, name());
    *launch.add_grid() = Constant(CeilDiv(spec.n, block_n));
    *launch.add_grid() = FromRows(block_m);
    launch.set_shared_bytes(((block_m + block_n) * (block_k + 16) + block_m * block_n) *
                            int64_t{sizeof(float)});
    AddParams(launch, MxParams{.a = v1::SLOT_A,
                               .a_scale = v1::SLOT_A_SCALE,
                               .b = v1::SLOT_B,
                               .b_scale = v1::SLOT_B_SCALE,
                               .out = v1::SLOT_OUT,
                               .weight_only = !spec.a.has_scales(),
                               .m = FromRows(),
                               .n = spec.n,
                               .k = spec.k,
                               .block_m = block_m,
                               .block_n = block_n,
                               .block_k = block_k,
                               .bias = v1::SLOT_BIAS});
    return plan;
  }

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const override {
    if (target.device.backend() != v1::BACKEND_CPU || !spec.dequantizes()) return {};
    std::vector<Config> configs;
    for (const int block_m : {64, 256}) {
      if (block_m > 64 && spec.m <= 64) continue;
      for (const int block_n : {64, 256}) {
        for (const int block_k : {512, 256}) {
          configs.push_back({{"block_m", block_m}, {"block_n", block_n}, {"block_k", block_k}});
        }
      }
    }
    return configs;
  }
};

}  // namespace
}  // namespace gemmtune::cpu

const gemmtune::Family& gemmtune::CpuMxFamily() {
  static const cpu::MxFamily family;
  return family;
}
