// The C API on a GPU, in the parts that Python does not use.
#include "tests/client/launcher/fixture.h"

namespace gemmtune {
namespace {

using LauncherOnGpu = LauncherTest;

TEST_F(LauncherOnGpu, AFirstCallInACaptureFallsBackToTheVendorLibrary) {
  const auto opened = OpenContext({.backend = v1::BACKEND_CUDA});
  if (!opened.ok()) GTEST_SKIP() << "needs a CUDA GPU: " << opened.status();
  DeviceContext& context = **opened;
  constexpr int kSide = 64;
  constexpr uint16_t kOne = 0x3F80;
  constexpr uint16_t kSixtyFour = 0x4280;
  std::vector<uint16_t> host(kSide * kSide, kOne);
  const int64_t bytes = kSide * kSide * sizeof(uint16_t);
  ASSERT_OK_AND_ASSIGN(const DeviceMemory ones, context.Allocate(bytes));
  ASSERT_OK_AND_ASSIGN(const DeviceMemory out, context.Allocate(bytes));
  ASSERT_OK(context.Upload(ones.get(), host.data(), bytes));

  UseSnapshot({});
  const Launcher launcher(options_);
  Problem problem;
  problem.backend = GEMMTUNE_CUDA;
  problem.n = problem.k = kSide;
  Operands operands;
  operands.a = operands.b = ones.get();
  operands.out = out.get();
  operands.stream = context.stream();
  ASSERT_OK_AND_ASSIGN(const auto graph, context.Record([&] {
    for (const int rows : {1, kSide - 3, kSide}) {
      problem.m = rows;
      EXPECT_EQ(gemmtune_launch(launcher.get(), &problem, &operands), GEMMTUNE_OK)
          << gemmtune_last_error();
    }
    return OkStatus();
  }));
  ASSERT_OK(graph->Launch());
  ASSERT_OK(context.Download(host.data(), out.get(), bytes));
  EXPECT_THAT(host, testing::Each(kSixtyFour));
  EXPECT_EQ(launcher.GetStats().fallback, 3);
  EXPECT_THAT(warnings(), testing::ElementsAre(testing::HasSubstr("warmup")));
}

}  // namespace
}  // namespace gemmtune
