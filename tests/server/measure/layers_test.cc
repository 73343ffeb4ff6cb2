// Seeded random layers are right in every family. GEMMTUNE_TEST_PROBLEMS and GEMMTUNE_TEST_SEED
// choose them, for each operation.
#include <iostream>

#include "ops/names.h"
#include "tests/server/measure/fixture.h"

namespace gemmtune {
namespace {

class EveryLayer : public OperationsTest, public testing::WithParamInterface<v1::Operation> {
 protected:
  std::string Flag(const std::string& name) { return fmt::format(" {}={}", name, random_() % 2); }

  // Most extents are whole vectors, as the fused kernels need.
  int64_t Width(int64_t most) {
    return RoundUp(Extent(most), std::array{2, 8, 64, 128}[random_() % 4]);
  }

  std::string Draw(int64_t number) {
    const v1::Operation op = GetParam();
    const int64_t m = Extent(number % 2 == 0 ? 32 : kOnCpu ? 200 : 1200);
    std::vector<int64_t> widths = {Width(kOnCpu ? 200 : 700)};
    const int64_t k = Width(kOnCpu ? 400 : 4000);
    if (op == v1::OPERATION_LINEARS) widths.push_back(Width(200));
    if (op == v1::OPERATION_LINEARS && number % 3 != 0)
      widths.push_back(number % 3 == 1 ? widths[1] : Width(200));
    std::string text =
        fmt::format("op={} shape={}x{}x{} dtype={}", NameOf(op), m,
                    std::reduce(widths.begin(), widths.end()), k, OneOf({"bf16", "f16"}));
    if (number / 2 % 2 == 1) {
      text += " weights=" +
              OneOf({"fp8_block", "fp8_row", "int8", "int4", "int4_zero act_order=1", "mxfp4",
                     "nvfp4"}) +
              Flag("quantize");
    }
    text += Flag("constant_weights") + OneOf({"", "", "", " align=2,16,2"});
    if (op != v1::OPERATION_GATED) text += Flag("bias");
    if (op == v1::OPERATION_EXPERTS)
      text += fmt::format(" groups={} top_k={}", Extent(kOnCpu ? 12 : 40), 1 + random_() % 8);
    if (op == v1::OPERATION_LINEARS)
      return text + Flag("norm") + fmt::format(" widths={}", fmt::join(widths, ","));
    text += " activation=" + OneOf({"relu", "silu", "gelu", "gelu_tanh",
                                    op == v1::OPERATION_GEMM ? "silu" : "swiglu_clamped"});
    return text + (op == v1::OPERATION_EXPERTS ? "" : Flag("norm")) +
           (op == v1::OPERATION_GEMM ? OneOf({"", " residual=1", " residual=1"}) : "");
  }
};

TEST_P(EveryLayer, IsRightInEveryFamily) {
  const int64_t first = NumberFrom("GEMMTUNE_TEST_SEED", 0);
  for (int64_t number = first;
       number < first + NumberFrom("GEMMTUNE_TEST_PROBLEMS", kOnCpu ? 4 : 50); ++number) {
    std::seed_seq seed = {int64_t{GetParam()}, number};
    random_.seed(seed);
    const std::string problem = Draw(number);
    ExpectRight(problem);
    if (!kOnCpu) std::cout << "checked " << problem << '\n' << std::flush;
  }
}

// These have picks enough to be sorted by several blocks, and more than a thread takes at once.
TEST_F(OperationsTest, ManyPicksOfExpertsAreRight) {
  for (const char* more : {"top_k=11 bias=1", "top_k=9 weights=fp8_block quantize=1",
                           "top_k=4 weights=int8 quantize=1 align=2,16,2"}) {
    ExpectRight(fmt::format("op=experts shape=300x72x136 groups=37 {}", more));
  }
}

// The reference solves only the first rows of these.
TEST_F(OperationsTest, RowsThatRepeatAreRight) {
  ExpectRight("shape=2100x24x64 norm=1 residual=1");
  ExpectRight("op=linears shape=1022x24x128 widths=16,8 weights=fp8_block quantize=1");
  ExpectRight("op=mx_gemm shape=1100x8x64");
}

// Some lanes of a warp store whole runs of a row, and others the elements at its end.
TEST_F(OperationsTest, RowsThatEndWithinARunAreRight) {
  ExpectRight("shape=10x14x2688 dtype=f16 weights=int4_zero act_order=1 bias=1 align=2,16,2");
  ExpectRight("shape=10x14x2688 dtype=f16 weights=int4_zero");
  ExpectRight("shape=10x14x2688 dtype=bf16");
}

INSTANTIATE_TEST_SUITE_P(, EveryLayer,
                         testing::Values(v1::OPERATION_GEMM, v1::OPERATION_LINEARS,
                                         v1::OPERATION_GATED, v1::OPERATION_EXPERTS),
                         [](const testing::TestParamInfo<v1::Operation>& each) {
                           return NameOf(each.param);
                         });

}  // namespace
}  // namespace gemmtune
