// The steps around the plainest of products, on emulated waves of 64 and of 32.
#include "kernels_src/framework/embedded.h"
#include "kernels_src/framework/gpu.h"
#include "kernels_src/steps/dequantize.h"
#include "kernels_src/steps/realign.h"
#include "kernels_src/steps/reduce.h"
#include "tests/emulator/fixture.h"
#include "tests/support/arguments.h"
#include "tests/support/draws.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

// It relies on all that realignment promises: a row that is not aligned spoils the sum, and so does
// anything but zeros behind a copied row.
constexpr const char* kPlainProduct = R"(
using namespace steps;

struct Input {
  Operand matrices;
  i64 k_major;
  i64 copied;
  const float* scales;
};

struct Arguments {
  Input a;
  Input b;
  Operand room;
  i64 type, m, n, k, parts;
};

DEVICE_FUNCTION float At(const Input& input, i64 type, i64 batch, i64 line, i64 lines, i64 k, i64 depth) {
  const u8* const row = input.matrices.Row(batch, input.k_major ? line : k);
  const i64 column = input.k_major ? k : line;
  const i64 columns = input.k_major ? depth : lines;
  bool spoiled = reinterpret_cast<u64>(row) % 16 != 0;
  if (input.copied && column + 1 == columns) {
    for (i64 at = columns * (type == kF32 ? 4 : type == kE4m3 ? 1 : 2); at % 16 != 0; ++at) {
      spoiled |= row[at] != 0;
    }
  }
  if (spoiled) return FloatOfBits(kFloatNan);
  if (type == kE4m3) return LoadNumber<kE4m3>(row, column) * input.scales[line];
  if (type == kF32) return LoadNumber<kF32>(row, column);
  return type == kF16 ? LoadNumber<kF16>(row, column) : LoadNumber<kBf16>(row, column);
}

// A block for each product.
PORTABLE_KERNEL plain_product(const Arguments p) {
  const i64 batch = BlockX();
  for (i64 i = Thread(); i < p.parts * p.m * p.n; i += 64) {
    const i64 part = i / p.n / p.m, m = i / p.n % p.m, n = i % p.n;
    float sum = 0;
    for (i64 k = part; k < p.k; k += p.parts) {
      sum += At(p.a, p.type, batch, m, p.m, k, p.k) * At(p.b, p.type, batch, n, p.n, k, p.k);
    }
    StoreNumber<kF32>(p.room.Row(batch * p.parts + part, m), n, sum);
  }
}
)";

class PlainFamily final : public Family {
 public:
  std::string name() const override { return "plain"; }
  std::vector<Config> Candidates(const Target& /*target*/) const override { return {}; }
  std::optional<Skip> Check(const Target& /*target*/, const Config& /*config*/) const override {
    return std::nullopt;
  }
  double Estimate(const Target& /*target*/, const Config& /*config*/) const override { return 1; }

  std::vector<Source> Sources(const Target& target, const Config& /*config*/) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    return {spec.dequantizes() ? DequantizeSource(target) : RealignmentSource(),
            {"plain.cu", EmbeddedSource("kernels_src/steps/pieces.cuh") + kPlainProduct},
            ReduceSource(spec)};
  }

  v1::Plan MakePlan(const Target& target, const Config& config) const override {
    const GemmSpec spec = *GemmSpec::Of(target.problem);
    const int parts = config.at("parts");
    v1::Plan plan;
    const Inputs inputs = (spec.dequantizes() ? AddDequantize : AddRealignment)(plan, target, 0);
    const View room = ReservePartials(plan, spec, parts);
    v1::Launch& launch = portable::AddGpuLaunch(plan, target.device, "plain_product", 64, 1);
    *launch.add_grid() = Constant(spec.batches);
    const auto add_input = [&](const View& view, bool k_major, v1::Slot scales) {
      AddArguments(launch, view, k_major, view.data.has_workspace_offset(), PointerTo(scales));
    };
    add_input(inputs.a, spec.a_k_major, v1::SLOT_A_SCALE);
    add_input(inputs.b, spec.b_k_major, v1::SLOT_B_SCALE);
    const Format multiplied = spec.dequantizes() ? DequantizedSpec(spec).b : spec.b;
    AddArguments(launch, room, multiplied.element, FromRows(), spec.n, spec.k, parts);
    AddReduce(plan, target, room, parts, 2);
    return plan;
  }
};

class Steps : public OnEachArch {
 protected:
  static void ExpectRight(const std::string& problem, int parts) {
    const PlainFamily family;
    ASSERT_OK_AND_ASSIGN(const Target target, EmulatedTarget(arch(), problem));
    EXPECT_OK(Emulate(target, {&family, {{"parts", parts}}})) << problem << " in " << parts;
  }
};

INSTANTIATE_TEST_SUITE_P(Waves, Steps, testing::Values("gfx942", "gfx1201"),
                         [](const auto& test) { return test.param; });

// Seventeen rows of an odd length start at every offset that their elements can have.
TEST_P(Steps, RealignRowsOfAnyLengthAndOffset) {
  for (const int k : {1, 15, 16, 31, 33, 48, 49, 277, 2101}) {
    ExpectRight(fmt::format("op=fp8_rowwise shape=17x1x{} align=1,{},2", k, k % 2 == 0 ? 8 : 1), 1);
  }
}

TEST_P(Steps, DequantizeWithThePortableKernel) {
  ExpectRight("op=mx_gemm shape=5x37x96 align=1,1,2", 1);
  ExpectRight("op=mx_gemm shape=19x9x352 dtype=mxfp6_e2m3", 2);
  ExpectRight("op=mx_gemm shape=3x70x160 dtype=mxfp6_e3m2 weight_only=1", 1);
}

TEST_P(Steps, HoldForAnyLayoutAndBatch) {
  Draws draws(static_cast<uint32_t>(arch().size()));
  for (int i = 0; i < 8; ++i) {
    const std::array shape = {draws.Extent(70), draws.Extent(70), draws.Extent(70)};
    const std::array kinds = {"align=2,16,2", "align=16,2,4 bias=1", "dtype=f32 align=4,8,4 bias=1",
                              "dtype=f16 out_dtype=f32 batch=3", "batch=2 align=8,4,16"};
    ExpectRight(fmt::format("shape={} layout={} {}", fmt::join(shape, "x"),
                            std::array{"nt", "nn", "tn", "tt"}[i % 4], kinds[i % 5]),
                static_cast<int>(draws.Extent(20)));
  }
}

TEST_P(Steps, AddManyPartsOfATinyResult) {
  ExpectRight("shape=3x5x400 bias=1", 128);
  ExpectRight("shape=1x1x400 batch=2", 301);
}

TEST_P(Steps, AddFewPartsOfALargeResult) { ExpectRight("shape=257x515x3 bias=1", 3); }

TEST(Realignment, IsLeftOutForAlignedOperands) {
  const Target target = {TypicalDevice("sm_90").value(), ProblemOf("shape=9x7x64")};
  v1::Plan plan;
  EXPECT_EQ(AddRealignment(plan, target, 0).b.data.operand(), v1::SLOT_B);
  EXPECT_EQ(plan.steps_size(), 0);
  EXPECT_EQ(RealignmentEstimate(target), 0);
}

}  // namespace
}  // namespace gemmtune
