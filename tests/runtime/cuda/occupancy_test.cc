#include "runtime/cuda/occupancy.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "base/numbers.h"
#include "kernels_src/families.h"
#include "tests/kernels_src/gemm/sm80/fixture.h"

namespace gemmtune::cuda {
namespace {

constexpr int64_t kSms = 132;
constexpr int64_t kMostBytes = 228 * kKiB;

StatusOr<int64_t> WithoutClusters(int blocks, int64_t /*dynamic_bytes*/) { return blocks * kSms; }

TEST(Carveout, LeavesL1WhatTheResidentBlocksDoNotTake) {
  const auto kib = [](v1::Carveout carveout, int64_t dynamic_kib, int resident_blocks) {
    return CarveoutBytes(carveout, {dynamic_kib * kKiB, kKiB, resident_blocks}, kMostBytes) / kKiB;
  };
  EXPECT_EQ(kib(v1::CARVEOUT_L1, 0, 1), 32);
  EXPECT_EQ(kib(v1::CARVEOUT_L1, 15, 2), 32);
  EXPECT_EQ(kib(v1::CARVEOUT_L1, 16, 2), 64);
  EXPECT_EQ(kib(v1::CARVEOUT_L1, 16, 4), 228);
  EXPECT_EQ(kib(v1::CARVEOUT_SHARED, 10, 2), 228);
}

TEST(Carveout, IsAskedForAsJustOverTheSizeBelow) {
  EXPECT_EQ(CarveoutPercent(32 * kKiB, kMostBytes), 8);
  EXPECT_EQ(CarveoutPercent(64 * kKiB, kMostBytes), 15);
  EXPECT_EQ(CarveoutPercent(32 * kKiB, 100 * kKiB), 17);
  EXPECT_EQ(CarveoutPercent(kMostBytes, kMostBytes), 100);
}

RC_GTEST_PROP(FairShare, LeavesAnSmRoomForItsShareAndNoMore, ()) {
  const int64_t carveout = *rc::gen::element(32, 64, 228) * kKiB;
  const Footprint block{.dynamic_bytes = *rc::gen::inRange<int64_t>(0, carveout - 2 * kKiB),
                        .fixed_bytes = *rc::gen::inRange<int64_t>(kKiB, 2 * kKiB),
                        .resident_blocks = *rc::gen::inRange(1, 10)};
  const auto room = [&](int64_t dynamic_bytes) {
    const int64_t allocated = RoundUp(dynamic_bytes + block.fixed_bytes, int64_t{128});
    return std::min<int64_t>(block.resident_blocks, carveout / allocated);
  };
  const FairShare share = FairShare::Of(block, carveout, WithoutClusters).value();
  for (int64_t blocks = 1; blocks <= 10; ++blocks) {
    for (const int64_t grid : {(blocks - 1) * kSms + 1, blocks * kSms}) {
      const int64_t padded = share.PaddedBytesFor(grid);
      RC_ASSERT(room(std::max(padded, block.dynamic_bytes)) ==
                std::min(blocks, room(block.dynamic_bytes)));
    }
  }
}

TEST(FairShare, GrowsWhereClustersLeaveSmsUnused) {
  const FairShare share = FairShare::Of({40 * kKiB, kKiB, 4}, kMostBytes, [](int blocks, int64_t) {
                            return StatusOr<int64_t>(blocks * 120);
                          }).value();
  EXPECT_EQ(kMostBytes / (share.PaddedBytesFor(120) + kKiB), 1);
  EXPECT_EQ(kMostBytes / (share.PaddedBytesFor(128) + kKiB), 2);
}

// The steps around a GEMM have none, as they are meant to start beside any kernel.
TEST(Carveout, IsNamedByEveryFamilyThatUsesPdl) {
  std::set<std::string> checked;
  for (const char* problem : {"shape=8x512x512", "shape=512x512x512", "shape=64x64x64 dtype=f32",
                              "shape=8x512x512 weights=int4", "op=mx_gemm shape=8x512x512",
                              "op=sum shape=512x512", "op=index_shuffle shape=512x64"}) {
    const Target target = OnTypical("sm_90", problem);
    for (const Family* family : BuiltInFamilies()) {
      for (const Config& config : family->Candidates(target)) {
        if (family->is_library() || family->Check(target, config).has_value()) continue;
        const v1::Plan plan = family->MakePlan(target, config);
        EXPECT_TRUE(std::ranges::any_of(plan.steps(), [](const v1::Step& step) {
          return step.launch().carveout() != v1::CARVEOUT_UNSPECIFIED;
        })) << family->name();
        checked.insert(family->name());
        break;
      }
    }
  }
  EXPECT_GE(checked.size(), 12);
}

}  // namespace
}  // namespace gemmtune::cuda
