// The AMD family's candidates and plans.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>
#include <set>

#include "ops/amd_arch.h"
#include "ops/row_range.h"
#include "runtime/formula.h"
#include "tests/kernels_src/gemm/amd/fixture.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

const Family& Amd() { return AmdMatrixFamily(); }

int64_t ValueOf(const v1::Integer& integer, int64_t rows) {
  return Formula::From(integer)->For({.rows = rows});
}

// Returns the parameter's values among the candidates that can run.
std::set<int> Offered(const Target& target, const std::string& parameter) {
  std::set<int> values;
  for (const Config& config : Amd().Candidates(target)) {
    if (!Amd().Check(target, config).has_value()) values.insert(config.at(parameter));
  }
  return values;
}

Config DefaultWith(const Target& target, const Config& changes) {
  Config config = Amd().Candidates(target).front();
  for (const auto& [name, value] : changes) config.at(name) = value;
  return config;
}

TEST(AmdFamily, ServesOnlyWhatThereAreInstructionsFor) {
  for (const Target& target :
       {On("sm_90", "shape=64x64x64"), On("gfx90a", "op=fp8_rowwise shape=64x64x64"),
        On("gfx1201", "shape=64x64x64 dtype=f32"), On("gfx942", "op=sum shape=64x64")}) {
    EXPECT_THAT(Amd().Candidates(target), IsEmpty());
  }
}

TEST(AmdFamily, OffersBothGridsAndASingleStage) {
  for (const char* arch : {"gfx942", "gfx950", "gfx1201"}) {
    for (const char* problem : {"op=fp8_rowwise shape=1x2304x2048", "shape=2048x8192x2048",
                                "op=fp8_grouped_stacked shape=128x2048x5120 groups=16"}) {
      EXPECT_THAT(Offered(On(arch, problem), "persistent"), ElementsAre(0, 1));
      EXPECT_THAT(Offered(On(arch, problem), "stages"), IsSupersetOf({1, 2, 3}));
    }
  }
}

TEST(AmdFamily, SplitsKOnlyToFillTheDevice) {
  const Target narrow = On("gfx942", "shape=8x1024x16384");
  EXPECT_GT(Amd().Candidates(narrow).front().at("split_k"), 1);
  EXPECT_THAT(Offered(On("gfx942", "shape=16384x16384x1024"), "split_k"), ElementsAre(1));
}

TEST(AmdFamily, OrdersTilesForTheChipletsThatThereAre) {
  const Target target = On("gfx942", "shape=8192x8192x1024");
  EXPECT_EQ(Amd().Candidates(target).front().at("chiplets"), 8);
  EXPECT_THAT(Offered(target, "chiplets"), ElementsAre(1, 8));
  EXPECT_THAT(Offered(On("gfx1100", "shape=8192x8192x1024"), "chiplets"), ElementsAre(1));
}

TEST(AmdFamily, AlwaysHasTheFiveMxTilesInOrder) {
  using Tile = std::array<int, 4>;
  const std::vector<Tile> five = {{128, 128, 256, 8},
                                  {128, 128, 128, 8},
                                  {128, 128, 64, 8},
                                  {64, 128, 64, 4},
                                  {128, 128, 64, 4}};
  for (const AmdArch& arch : kAmdArchs) {
    for (const char* problem : {"shape=1x1x32", "shape=4096x4096x4096 dtype=mxfp6_e2m3",
                                "shape=100x4096x4096 weight_only=1"}) {
      const Target target = On(arch.name, fmt::format("op=mx_gemm {}", problem));
      std::vector<Tile> seen;
      for (const Config& config : Amd().Candidates(target)) {
        const Tile tile = {config.at("block_m"), config.at("block_n"), config.at("block_k"),
                           config.at("warps")};
        if (std::ranges::count(five, tile) == 0 || std::ranges::count(seen, tile) > 0) continue;
        seen.push_back(tile);
        EXPECT_EQ(config.at("stages"), tile == five.back() ? 1 : 2);
        EXPECT_FALSE(Amd().Check(target, config).has_value());
      }
      EXPECT_EQ(seen, five) << arch.name << " " << problem;
    }
  }
}

TEST(AmdFamily, SkipsWhatLdsCannotHold) {
  const Config large = {{"block_m", 256}, {"block_n", 128}, {"block_k", 64}, {"lds_buffers", 2}};
  const Target small_lds = On("gfx942", "shape=4096x4096x4096");
  const Skip skip = Amd().Check(small_lds, DefaultWith(small_lds, large)).value_or(Skip{});
  EXPECT_EQ(skip.status, v1::TRIAL_STATUS_OVER_LIMIT);
  EXPECT_THAT(skip.reason, HasSubstr("of LDS"));
  const Target large_lds = On("gfx950", "shape=4096x4096x4096");
  EXPECT_FALSE(Amd().Check(large_lds, DefaultWith(large_lds, large)).has_value());
}

TEST(AmdFamily, LeavesMoreTilesThanAGridHoldsToPersistentBlocks) {
  const Target target = On("gfx942", "shape=8x8x8 batch=100000000");
  EXPECT_THAT(Offered(target, "persistent"), ElementsAre(1));
}

TEST(AmdFamily, SharesBinariesBetweenShapesAlignmentsAndGrids) {
  const Target first = On("gfx942", "shape=512x4096x4096");
  const Target second = On("gfx942", "shape=401x1001x77 batch=3");
  EXPECT_TRUE(Amd().Sources(first, DefaultWith(first, {{"split_k", 1}})) ==
              Amd().Sources(second, DefaultWith(first, {{"split_k", 4}, {"band", 512}})));
}

TEST(AmdFamily, AddsThePartsOfASplitInASecondKernel) {
  const Target target = On("gfx1201", "shape=40x200x4096");
  Config config = DefaultWith(target, {{"block_m", 32}, {"block_n", 64}, {"split_k", 4}});
  const v1::Plan split = Amd().MakePlan(target, config);
  ASSERT_EQ(split.steps_size(), 2);
  EXPECT_EQ(ValueOf(split.steps(0).launch().grid(0), 40), 2 * 4 * 4);
  EXPECT_EQ(ValueOf(split.workspace_bytes(), 40), 4 * 64 * 256 * sizeof(float));
  config["split_k"] = 1;
  const v1::Plan whole = Amd().MakePlan(target, config);
  EXPECT_EQ(whole.steps_size(), 1);
  EXPECT_EQ(ValueOf(whole.workspace_bytes(), 40), 0);
}

// Every power of two up to 2^bits is as likely as any other.
int64_t AnyExtent(int bits) {
  const int most = 1 << *rc::gen::resize(100, rc::gen::inRange(0, bits + 1));
  return *rc::gen::resize(100, rc::gen::inRange(most / 2 + 1, most + 1));
}

RC_GTEST_PROP(AmdFamily, GivesAnyProblemADefaultAndLaunchesThatHipTakes, ()) {
  const auto arch = *rc::gen::elementOf(kAmdArchs);
  const auto kind = *rc::gen::element<std::string>(
      "", "batch=3 layout=tn", "op=fp8_rowwise", "op=fp8_grouped_stacked groups=40",
      "op=fp8_grouped_dynamic groups=2", "op=mx_gemm", "op=mx_gemm weight_only=1");
  RC_PRE(arch.fp8 != Fp8Encoding::kNone || !kind.starts_with("op=fp8"));
  const int64_t rows = AnyExtent(16);
  const Target target = On(
      arch.name, fmt::format("{} shape={}x{}x{}", kind, rows, AnyExtent(17), 32 * AnyExtent(10)));
  const std::vector<Config> configs = Amd().Candidates(target);
  RC_ASSERT(!configs.empty() && !Amd().Check(target, configs.front()).has_value());
  RC_ASSERT(std::set(configs.begin(), configs.end()).size() == configs.size());

  const int64_t most_rows = RowRange::Of(rows).most;
  for (size_t i = 0; i < configs.size(); i += 7) {
    if (Amd().Check(target, configs[i]).has_value()) continue;
    RC_ASSERT(Amd().Estimate(target, configs[i]) > 0);
    const v1::Plan plan = Amd().MakePlan(target, configs[i]);
    RC_ASSERT(ValueOf(plan.workspace_bytes(), most_rows) <= 64 * kMiB);
    for (const v1::Step& step : plan.steps()) {
      const v1::Launch& launch = step.launch();
      RC_ASSERT(ValueOf(launch.grid(0), 1) >= 1);
      RC_ASSERT(ValueOf(launch.grid(0), most_rows) * launch.block(0) < int64_t{1} << 32);
    }
  }
}

}  // namespace
}  // namespace gemmtune
