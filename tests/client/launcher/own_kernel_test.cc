// A launcher that is given a kernel's name.

#include <numeric>

#include "tests/client/launcher/fixture.h"

namespace gemmtune {
namespace {

// It is told every stride. Its name is that of a function which every program has.
constexpr const char* kSource = R"(
extern "C" void getpid(const float* a, const float* b, float* out, long m, long n, long k,
                       long lda, long ldb, long ldc) {
  for (long i = 0; i < m; i += 2) {
    for (long j = 0; j < 2 * n; ++j) {
      const long row = i + j / n;
      float sum = 0;
      for (long d = 0; d < k; ++d) sum += a[row * lda + d] * b[j % n * ldb + d];
      out[row * ldc + j % n] = sum;
    }
  }
})";

constexpr const char* kManifest = R"toml(
name = "pairs"
dtype = "f32"
backend = "cpu"
source = "pairs.cc"
entry = "getpid"
args = ["a", "b", "out", "m", "n", "k", "a_row_stride", "b_row_stride", "out_row_stride"]
require = ["m % 2 == 0"]
)toml";

using OwnKernelLauncherTest = LauncherTest;

TEST_F(OwnKernelLauncherTest, RunsTheKernelWithItsStridesAndOnlyWhereItHolds) {
  ASSERT_OK(WriteFile(scratch_.path() / "pairs.cc", kSource));
  ASSERT_OK(WriteFile(scratch_.path() / "pairs.toml", kManifest));
  const Path db = scratch_.path() / "store.db";
  const Outcome tuned = RunCli({"tune", "--kernel", scratch_.path() / "pairs.toml", "--shape",
                                "8x4x4", "--db", db, "--budget", "600"});
  ASSERT_TRUE(tuned.exit.ok()) << tuned.err;

  alignas(16) std::array<float, 8 * 8> a{};
  alignas(16) std::array<float, 4 * 4> b{};
  alignas(16) std::array<float, 8 * 4> out{};
  std::iota(a.begin(), a.end(), 0.0F);
  b.fill(1);
  Operands operands;
  operands.a = a.data();
  operands.b = b.data();
  operands.out = out.data();
  options_.db = db.c_str();
  options_.kernel = "pairs";
  const Launcher named(options_);
  Problem padded = CpuGemm(6, 4, 4);
  padded.a.row = 8;
  named.Warmup(padded);
  ASSERT_TRUE(named.Launch(padded, operands));
  EXPECT_EQ(out[5 * 4], 40 + 41 + 42 + 43);
  for (const int64_t rows : {7, 10}) {
    const Problem problem = CpuGemm(rows, 4, 4);
    EXPECT_THAT(gemmtune_launch(named.get(), &problem, &operands),
                Fails(GEMMTUNE_MISS, "no winner of pairs"));
    EXPECT_THAT(gemmtune_warmup(named.get(), &problem, nullptr),
                Fails(GEMMTUNE_MISS, "tune --kernel"));
  }

  // Not even as a fallback, which takes the winner of any row count or scope that is safe.
  options_.kernel = nullptr;
  options_.on_miss = GEMMTUNE_ON_MISS_FALLBACK;
  const Launcher plain(options_);
  EXPECT_FALSE(plain.Launch(CpuGemm(8, 4, 4), operands));
  plain.Wait();
  EXPECT_FALSE(plain.Launch(CpuGemm(8, 4, 4), operands));
  EXPECT_FALSE(plain.Launch(CpuGemm(6, 4, 4), operands));
}

TEST_F(OwnKernelLauncherTest, ASnapshotGivesTheLatestVersionOrTheOneThatIsNamed) {
  const auto version = [](int64_t rows, uint8_t mark) {
    v1::Winner winner = FillWinner(CpuGemm(rows), mark);
    winner.mutable_scope()->set_kernel("mine");
    winner.mutable_scope()->set_kernel_version(fmt::format("{:016}", mark));
    winner.set_tuned_at_ms(mark);
    return winner;
  };
  UseSnapshot({version(8, 2), version(7, 1), version(16, 1), FillWinner(CpuGemm(24), 9)});
  const auto marks = [&](const char* kernel) {
    options_.kernel = kernel;
    const Launcher launcher(options_);
    std::vector<int> found;
    for (const int64_t rows : {7, 16, 24}) {
      Memory memory;
      const Problem problem = CpuGemm(rows);
      const bool ran = gemmtune_launch(launcher.get(), &problem, &memory.operands) == GEMMTUNE_OK;
      found.push_back(ran ? memory.out[0] : kNone);
    }
    return found;
  };
  EXPECT_THAT(marks("mine"), testing::ElementsAre(2, 1, kNone));
  EXPECT_THAT(marks("mine@0000000000000001"), testing::ElementsAre(1, 1, kNone));
  EXPECT_THAT(marks(nullptr), testing::ElementsAre(9, 9, 9));
}

}  // namespace
}  // namespace gemmtune
