// mx_gemm, index_shuffle and sum through the C API. The Python tests go further into their results.
#include <functional>

#include "tests/client/launcher/fixture.h"

namespace gemmtune {
namespace {

using testing::Each;
using testing::ElementsAre;

class OtherOperations : public LauncherTest {
 protected:
  OtherOperations() {
    options_.db = db_.c_str();
    options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
    problem_.backend = GEMMTUNE_CPU;
    operands_.workspace = workspace_.data();
    operands_.workspace_bytes = workspace_.size();
  }

  void SetSum(const std::vector<int64_t>& shape, uint64_t dims) {
    problem_.op = GEMMTUNE_SUM;
    problem_.rank = static_cast<int>(shape.size());
    std::ranges::copy(shape, problem_.shape);
    problem_.dims = dims;
  }

  Path db_ = scratch_.path() / "winners.db";
  alignas(256) std::array<uint8_t, 1 << 16> workspace_{};
  Problem problem_;
  Operands operands_;
};

TEST_F(OtherOperations, EqualSumsShareAWinnerAndEmptyOnesGiveZeros) {
  alignas(16) const std::array<float, 6> x = {1, 2, 3, 4, 5, 6};
  alignas(16) std::array<float, 3> out = {-1, -1, -1};
  operands_.a = x.data();
  operands_.out = out.data();
  SetSum({2, 3}, 0b10);
  ASSERT_TRUE(Launcher(options_).Launch(problem_, operands_));
  EXPECT_THAT(out, ElementsAre(6, 15, -1));

  options_.on_miss = GEMMTUNE_ON_MISS_ERROR;
  const Launcher strict(options_);
  SetSum({1, 2, 1, 3, 1}, 0b01101);
  out.fill(-1);
  ASSERT_TRUE(strict.Launch(problem_, operands_));
  EXPECT_THAT(out, ElementsAre(6, 15, -1));
  SetSum({0, 3}, 0b10);
  ASSERT_TRUE(strict.Launch(problem_, operands_));
  EXPECT_THAT(out, ElementsAre(6, 15, -1));
  SetSum({3, 0}, 0b10);
  ASSERT_TRUE(strict.Launch(problem_, operands_));
  EXPECT_THAT(out, Each(0));

  SetSum({1 << 22, 1 << 22}, 0);
  int64_t bytes = 0;
  EXPECT_THAT(gemmtune_workspace_size(strict.get(), &problem_, nullptr, &bytes),
              Fails(GEMMTUNE_MISS, "sum 17592186044416 f32"));
}

TEST_F(OtherOperations, AnMxProductOfNoDepthIsZerosBetweenItsGaps) {
  std::array<uint16_t, 6> out = {1, 1, 1, 1, 1, 1};
  problem_.op = GEMMTUNE_MX_GEMM;
  problem_.m = problem_.n = 2;
  problem_.out.row = 3;
  operands_.out = out.data();
  ASSERT_TRUE(Launcher(options_).Launch(problem_, operands_));
  EXPECT_THAT(out, ElementsAre(0, 0, 1, 0, 0, 1));
}

TEST_F(OtherOperations, BadCallsAreNamed) {
  using Change = std::function<void(Problem&, Operands&)>;
  const auto shuffle = [](Problem& p) { p.op = GEMMTUNE_INDEX_SHUFFLE, p.m = 2, p.n = 4; };
  const auto sum = [](Problem& p) { p.op = GEMMTUNE_SUM, p.rank = 1, p.shape[0] = 4; };
  const auto mx = [](Problem& p, Operands& o) {
    p.op = GEMMTUNE_MX_GEMM, p.m = p.n = 2, p.k = 32, o.b = o.a_scale = o.b_scale = o.a;
  };
  const std::vector<std::pair<Change, std::string>> cases = {
      {[&](Problem& p, Operands& o) { mx(p, o), p.k = 48; }, "must be a multiple of 32"},
      {[&](Problem& p, Operands& o) { mx(p, o), p.b.row = 15; }, "the row stride of b is 15"},
      {[&](Problem& p, Operands& o) { mx(p, o), o.b_scale = nullptr; }, "b_scale is null"},
      {[&](Problem& p, Operands& o) { mx(p, o), p.flags = GEMMTUNE_WEIGHT_ONLY; },
       "a_scale is given"},
      {[&](Problem& p, Operands& o) { mx(p, o), p.top_k = 2; }, "top_k"},
      {[&](Problem& p, Operands&) { shuffle(p); }, "expert_indices is null"},
      {[&](Problem& p, Operands&) { shuffle(p), p.expert_end = 5; }, "in order, from 0 to 4"},
      {[&](Problem& p, Operands&) { shuffle(p), p.expert_start = -1; }, "in order, from 0 to 4"},
      {[&](Problem& p, Operands&) { shuffle(p), p.m = 0, p.top_k = 5; }, "top_k is 5"},
      {[&](Problem& p, Operands&) { sum(p), p.rank = 64; }, "rank is 64"},
      {[&](Problem& p, Operands&) { sum(p), p.dims = 2; }, "dims is 0b10"},
      {[&](Problem& p, Operands&) { sum(p), p.shape[0] = -4; }, "the shape is -4"},
      {[&](Problem& p, Operands&) { sum(p), p.a.row = 8; }, "a stride is given"},
      {[&](Problem& p, Operands& o) { sum(p), o.b = o.a; }, "b, a_scale or b_scale is given"},
      {[&](Problem& p, Operands&) { sum(p), p.dtype = GEMMTUNE_E4M3; }, "not e4m3"},
  };
  const Launcher launcher(options_);
  for (const auto& [change, words] : cases) {
    Problem problem = problem_;
    Operands operands;
    operands.a = operands.out = workspace_.data();
    change(problem, operands);
    EXPECT_THAT(gemmtune_launch(launcher.get(), &problem, &operands),
                Fails(GEMMTUNE_INVALID_ARGUMENT, words));
  }
}

}  // namespace
}  // namespace gemmtune
