// Quantized weights through the C API. The Python tests go further into their results.
#include <cstddef>
#include <functional>

#include "kernels_src/device/numbers.cuh"
#include "tests/client/launcher/fixture.h"

namespace gemmtune {
namespace {

// Two rows of 64 int4 weights in groups of 32. Its columns alternate between the groups.
class QuantizedWeights : public LauncherTest {
 protected:
  QuantizedWeights() {
    problem_.backend = GEMMTUNE_CPU;
    problem_.m = 1;
    problem_.n = 2;
    problem_.k = 64;
    problem_.weights = GEMMTUNE_WEIGHTS_INT4_ZERO;
    problem_.group_size = 32;
    problem_.flags = GEMMTUNE_ACT_ORDER;
    values_.fill(0x53);
    for (int k = 0; k < 64; ++k) group_index_[k] = k % 2;
    weight_.values = values_.data();
    weight_.scale = scales_.data();
    weight_.zero = zeros_.data();
    weight_.group_index = group_index_.data();
  }

  gemmtune_status Pack() {
    return gemmtune_pack_weight(&problem_, &weight_, packed_.data(), packed_.size());
  }

  static uint16_t Bf16(float value) { return Number<kBf16>::FromFloat(value); }

  Problem problem_;
  CheckpointWeight weight_;
  std::array<uint8_t, 64> values_{};
  std::array<uint16_t, 4> scales_ = {Bf16(1), Bf16(2), Bf16(0.5), Bf16(4)};
  std::array<uint8_t, 4> zeros_ = {1, 4, 0, 15};
  std::array<int32_t, 64> group_index_{};
  alignas(16) std::array<uint8_t, 1024> packed_{};
};

TEST_F(QuantizedWeights, ArePackedTunedAndLaunched) {
  const std::vector<uint8_t> packed = PackWeight(problem_, weight_);
  EXPECT_EQ(packed.size(), 128 + 128 + 128 + 256);
  alignas(16) std::array<uint16_t, 64> x{};
  x[10] = Bf16(1);
  x[63] = Bf16(3);
  std::array<uint16_t, 2> out{};
  Operands operands;
  operands.a = x.data();
  operands.b = packed.data();
  operands.out = out.data();
  const Path db = scratch_.path() / "winners.db";
  options_.db = db.c_str();
  options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
  const Launcher launcher(options_);
  ASSERT_TRUE(launcher.Launch(problem_, operands));
  EXPECT_THAT(out, testing::ElementsAre(Bf16((3 - 1) * 1 + 3 * (5 - 4) * 2),
                                        Bf16(3 * 0.5 + 3 * (5 - 15) * 4)));

  operands.b = packed.data() + 8;
  EXPECT_THAT(gemmtune_launch(launcher.get(), &problem_, &operands),
              Fails(GEMMTUNE_INVALID_ARGUMENT, "packed weights must be aligned to 16"));
}

TEST_F(QuantizedWeights, BadOnesAreNamed) {
  const auto expect_refusal = [&](const char* words, auto& field, auto value) {
    const auto before = std::exchange(field, value);
    EXPECT_THAT(Pack(), Fails(GEMMTUNE_INVALID_ARGUMENT, words));
    field = before;
  };
  expect_refusal("only quantized weights are packed", problem_.weights, 0);
  expect_refusal("no gemmtune_weights", problem_.weights, 9);
  expect_refusal("zero is given, but", problem_.weights, GEMMTUNE_WEIGHTS_INT4);
  expect_refusal("group_size is 16", problem_.group_size, 16);
  expect_refusal("k is 0", problem_.k, 0);
  expect_refusal("has room for 1024 bytes", problem_.n, 100);
  expect_refusal("take no strides", problem_.b.row, 64);
  expect_refusal("scale is null", weight_.scale, nullptr);
  expect_refusal("scale is not finite in row 1, column 0", scales_[2], 0x7F80);
  expect_refusal("zero is 16 in row 0, column 1", zeros_[1], 16);
  expect_refusal("group_index must give each group from 0 on 32 columns", group_index_[5], 0);
  EXPECT_EQ(Pack(), GEMMTUNE_OK);
}

TEST_F(QuantizedWeights, AProgramWithTheShorterStructsStillRuns) {
  problem_ = {};
  problem_.backend = GEMMTUNE_CPU;
  problem_.n = problem_.k = 8;
  problem_.size = offsetof(gemmtune_problem, weights);
  problem_.weights = problem_.activation = -1;  // They stand for whatever follows its struct.
  Operands operands;
  operands.size = offsetof(gemmtune_operands, b2);
  operands.norm = this;
  UseSnapshot({});
  EXPECT_TRUE(Launcher(options_).Launch(problem_, operands));
}

}  // namespace
}  // namespace gemmtune
