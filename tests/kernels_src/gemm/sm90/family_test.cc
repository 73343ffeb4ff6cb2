// What can be known of the Hopper families without a GPU.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "kernels_src/families.h"
#include "kernels_src/framework/splice.h"
#include "kernels_src/gemm/sm90/params.cuh"
#include "runtime/formula.h"
#include "tests/kernels_src/gemm/sm90/fixture.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

const Families kHopper = {&HopperManyRowsFamily(), &HopperFewRowsFamily()};

Target OnAnH100(const std::string& problem) {
  return {TypicalDevice("sm_90").value(), ProblemOf(problem)};
}

int64_t BlocksOf(const v1::Launch& launch, int64_t rows) {
  int64_t blocks = 1;
  for (const v1::Integer& extent : launch.grid())
    blocks *= Formula::From(extent)->For({.rows = rows});
  return blocks;
}

// A stage's barrier waits for these bytes, so another count would hang the kernel.
TEST(HopperPacked, LoadsBoxesThatFillAStageExactly) {
  for (const std::string& problem : kAwkwardMxProblems) {
    const Target target = OnAnH100(problem);
    for (const Config& config : HopperPackedFamily().Candidates(target)) {
      const v1::Launch launch = HopperPackedFamily().MakePlan(target, config).steps(1).launch();
      int64_t bytes = 0;
      for (const int argument : {0, 1}) {
        const v1::TensorMap& map = launch.arguments(argument).tensor_map();
        bytes += map.element_bytes() * map.box(0) * map.box(1) * map.box(2);
      }
      const int bits_of_column =
          config.at("block_m") * 16 + config.at("block_n") * BitsOf(target.problem.dtype());
      ASSERT_EQ(bytes, config.at("block_k") * bits_of_column / 8) << problem;
      ASSERT_GT(launch.shared_bytes(), bytes * config.at("stages")) << problem;
    }
  }
}

TEST(HopperFamilies, LoadPanelsThatFillAStageExactly) {
  for (const char* layout : {"nt", "nn", "tn", "tt"}) {
    const Target target = OnAnH100(fmt::format("shape=200x6000x512 layout={}", layout));
    for (const Family* family : kHopper) {
      for (const Config& config : family->Candidates(target)) {
        if (config.at("tma") == 0) continue;
        const v1::Launch launch = family->MakePlan(target, config).steps(0).launch();
        for (const auto& [argument, along_k, rows, sharers] :
             {std::tuple{0, layout[0] == 'n', "block_m", "cluster_n"},
              {1, layout[1] == 't', "block_n", "cluster_m"}}) {
          const v1::TensorMap& map = launch.arguments(argument).tensor_map();
          const int lines = map.box(1) * config.at(sharers);
          ASSERT_EQ(along_k ? map.box(0) : lines, config.at("block_k"));
          ASSERT_EQ(along_k ? config.at(rows) - lines : config.at(rows) % map.box(0), 0);
          ASSERT_EQ(lines % 8, 0);  // A swizzle repeats after eight lines.
          ASSERT_THAT(map.swizzle_bytes(), testing::AnyOf(32, 64, 128));
        }
      }
    }
  }
}

TEST(HopperFamilies, SliceAVeryLongKOverTheWholeDevice) {
  const Target target = OnAnH100("shape=16x64x1000000");
  const Config best = HopperFewRowsFamily().Candidates(target).front();
  const v1::Plan plan = HopperFewRowsFamily().MakePlan(target, best);
  EXPECT_GE(BlocksOf(plan.steps(0).launch(), 16), target.device.multiprocessors());
  EXPECT_EQ(plan.steps(1).launch().binary(), 1);
  EXPECT_EQ(HopperFewRowsFamily().Sources(target, best).size(), 2);
}

TEST(HopperFamilies, CountTheTilesOfStackedGroupsOnce) {
  const Target stacked = OnAnH100("op=grouped_stacked groups=65536 shape=8388608x256x16");
  for (const Family* family : {&HopperFewRowsFamily(), &HopperManyRowsFamily(), &AmpereFamily()}) {
    const Config best = family->Candidates(stacked).front();
    EXPECT_FALSE(family->Check(stacked, best).has_value()) << family->name();
  }
}

TEST(HopperFamilies, FillASingleWaveAtAnyRowCount) {
  for (int rows = 300; rows <= 1000; rows += 37) {
    const Target target = OnAnH100(fmt::format("shape={}x3584x3584", rows));
    const Config best = HopperFewRowsFamily().Candidates(target).front();
    const int64_t blocks =
        BlocksOf(HopperFewRowsFamily().MakePlan(target, best).steps(0).launch(), rows);
    const int64_t computed =
        int64_t{best.at("block_m")} * best.at("block_n") / best.at("split_k") * blocks;
    EXPECT_GE(blocks, 112) << rows;
    EXPECT_LE(computed, 1.15 * rows * 3584) << rows;
  }
}

// On an H200, tiles of 64×64 take 35 µs for the first problem, and those of 128×128 take 20.
TEST(HopperFamilies, PreferFewTilesWhereKIsShort) {
  for (const char* problem : {"shape=512x512x64 batch=96", "shape=4096x4096x64"}) {
    const Config best = HopperManyRowsFamily().Candidates(OnAnH100(problem)).front();
    EXPECT_GT(best.at("block_m") * best.at("block_n"), 64 * 128) << problem;
  }
}

// On an H200 the first problem takes 25 µs in such a band, and up to 35 µs in one of all its rows.
TEST(HopperFamilies, GiveEachGpcASquareOfTilesOnlyWhereL2IsTheLimit) {
  const auto best_for = [](const std::string& shape) {
    return HopperManyRowsFamily().Candidates(OnAnH100("shape=" + shape)).front();
  };
  const Config small_tiles = best_for("1018x1024x8192");
  EXPECT_THAT(small_tiles.at("band") / small_tiles.at("block_m"), testing::AnyOf(2, 4));
  EXPECT_GE(best_for("1018x4096x8192").at("band"), 1018);
}

// The estimate gains only 3% by it here, where an H200 goes from 8.8 to 8.2 µs.
TEST(HopperFamilies, ListASquareOfTilesForAShortKToo) {
  const Config best = HopperFewRowsFamily().Candidates(OnAnH100("shape=775x1024x2304")).front();
  EXPECT_THAT(best.at("band") / best.at("block_m"), testing::AnyOf(2, 4));
}

// A stage's barrier waits for the rows up to the last token, so another box would hang the kernel.
TEST(HopperFamilies, CutTheLastBoxToEndWithTheTokens) {
  const Target target = OnAnH100("shape=200x6000x512");
  for (const Family* family : kHopper) {
    for (const Config& config : family->Candidates(target)) {
      if (config.at("tma") == 0) continue;
      const v1::Launch launch = family->MakePlan(target, config).steps(0).launch();
      const auto last = std::ranges::find_if(launch.arguments(), [](const v1::Argument& each) {
        return each.tensor_map().has_cut_lines();
      });
      ASSERT_NE(last, launch.arguments().end());
      const int whole = launch.arguments(0).tensor_map().box(1);
      for (const int64_t rows : {1, 64, 129, 255}) {
        const v1::TensorMap& map = last->tensor_map();
        const int64_t lines = map.box(1) - Formula::From(map.cut_lines())->For({.rows = rows});
        ASSERT_EQ(lines, rows - (rows - 1) / whole * whole);
      }
    }
  }
}

TEST(HopperFamilies, CutTheLastBoxByTheRowsOfASplicedCall) {
  v1::Plan inner;
  v1::Argument& argument = *inner.add_steps()->mutable_launch()->add_arguments();
  *argument.mutable_tensor_map()->mutable_cut_lines() = RowsShortOf(16);
  v1::Plan outer;
  Splice{.operands = {}, .binaries = {0}, .rows_of_row = 3, .most_rows = 8}.Append(inner, outer);
  const v1::TensorMap& map = outer.steps(0).launch().arguments(0).tensor_map();
  EXPECT_EQ(Formula::From(map.cut_lines())->For({.rows = 7}), 11);
}

// A runtime that cut no box would load more bytes than a stage's barrier expects.
TEST(HopperFamilies, KeepCutBoxesFromARuntimeThatDoesNotKnowThem) {
  const Target target = OnAnH100("shape=200x6000x512");
  const Family& family = HopperManyRowsFamily();
  for (const Config& config : family.Candidates(target)) {
    const v1::Plan plan = family.MakePlan(target, config);
    const bool cuts = config.at("tma") != 0;
    ASSERT_EQ(plan.needs().feature_level(), cuts ? 3 : 0);
    ASSERT_EQ(plan.DebugString().find("rows_short_of") != std::string::npos, cuts);
  }
  const Target layer = OnAnH100("shape=200x6000x512 norm=1");
  const Config first = SequenceFamily().Candidates(layer).front();
  EXPECT_EQ(SequenceFamily().MakePlan(layer, first).needs().feature_level(), 3);
}

TEST(HopperFamilies, ChargeATileOnlyForRowsThatTmaFillsWithZeros) {
  const Family& family = HopperManyRowsFamily();
  const auto slowdown_with_fewer_rows = [&](const char* layout) {
    const Target full = OnAnH100(fmt::format("shape=128x6144x4096 layout={}", layout));
    const std::vector<Config> candidates = family.Candidates(full);
    const auto found = std::ranges::find_if(candidates, [](const Config& config) {
      return config.at("block_m") == 64 && config.at("block_n") == 96 && config.at("tma") == 1 &&
             config.at("cluster_m") * config.at("cluster_n") == 1;
    });
    const Config& tile = candidates.at(found - candidates.begin());
    const Target fewer = {full.device, WithRows(full.problem, 96)};
    return family.Estimate(fewer, tile) / family.Estimate(full, tile);
  };
  EXPECT_GT(slowdown_with_fewer_rows("tt"), 1.1);
  EXPECT_LE(slowdown_with_fewer_rows("nt"), 1);
}

// A CTA skips no unit in its first turn, and takes its later ones by this argument.
TEST(HopperFamilies, TellADenseKernelItsGridWhichIsNoLargerThanItsWork) {
  const Target target = OnAnH100("shape=700x3400x2048 batch=3");
  for (const Family* family : kHopper) {
    for (const Config& config : family->Candidates(target)) {
      const v1::Launch launch = family->MakePlan(target, config).steps(0).launch();
      const auto tiling = std::ranges::find_if(launch.arguments(), &v1::Argument::has_integer);
      for (const int64_t rows : {1, 513, 768}) {
        const auto value = [&](const v1::Integer& integer) {
          return Formula::From(integer)->For({.rows = rows});
        };
        // The rest of that line is `m`, `units_m`, `units` and `clusters`.
        ASSERT_EQ(value(tiling[4].integer()), rows);
        ASSERT_EQ(value(launch.grid(0)), value(tiling[7].integer()));
        ASSERT_LE(value(launch.grid(0)), value(tiling[6].integer()));
      }
    }
  }
}

TEST(HopperFamilies, StoreWholeLinesUnlessThatCostsOneOfFourStages) {
  const Family& family = HopperFewRowsFamily();
  const auto stores_lines = [&](const std::string& problem, int block_m) {
    const Target target = OnAnH100(problem);
    const std::vector<Config> configs = family.Candidates(target);
    const auto found = std::ranges::find_if(configs, [&](const Config& config) {
      return config.at("block_m") == block_m && config.at("block_n") == 256 &&
             config.at("stages") == 4 && config.at("slices") == 1;
    });
    return found == configs.end()
               ? "none"
               : family.Sources(target, *found).front().definitions.at("STORES_LINES");
  };
  EXPECT_EQ(stores_lines("shape=672x8448x2048", 168), "1");
  EXPECT_EQ(stores_lines("shape=768x8448x2048", 192), "0");
  EXPECT_EQ(stores_lines("shape=672x8444x2048", 168), "0");
}

// Otherwise each of a winner's alternates would have to wait for a compiler.
TEST(HopperFamilies, ShareABinaryAmongTileHeights) {
  const Target target = OnAnH100("shape=700x3584x3584");
  std::set<std::pair<int, int>> tiles;
  std::set<std::map<std::string, std::string>> binaries;
  for (const Family* family : kHopper) {
    for (const Config& config : family->Candidates(target)) {
      if (config.at("tma") == 0 || config.at("slices") > 1) continue;
      tiles.emplace(config.at("block_m"), config.at("block_n"));
      binaries.insert(family->Sources(target, config).front().definitions);
    }
  }
  EXPECT_GT(tiles.size(), binaries.size() * 3 / 2);
}

TEST(HopperFamilies, ExpandInTheWorkspaceWhatTmaCannotLoadPacked) {
  const Target target = OnAnH100("op=mx_gemm shape=16x512x544 dtype=mxfp6_e2m3 constant_weights=1");
  const std::optional<Skip> skip =
      HopperPackedFamily().Check(target, HopperPackedFamily().Candidates(target).front());
  ASSERT_TRUE(skip.has_value());
  EXPECT_THAT(skip->reason, HasSubstr("aligned to 16 bytes, not 8"));

  for (const Config& config : HopperFewRowsFamily().Candidates(target)) {
    EXPECT_FALSE(HopperFewRowsFamily().Check(target, config).has_value());
    EXPECT_EQ(config.at("preload"), 0);  // The dequantized weights are not constant.
    const v1::Plan plan = HopperFewRowsFamily().MakePlan(target, config);
    EXPECT_EQ(Formula::From(plan.workspace_bytes())->For({.rows = 9}), (512 + 16) * 544 * 2);
  }
}

TEST(HopperFamilies, UseTmaOnUnalignedOperandsOnlyBehindARealignment) {
  const Target target = OnAnH100("op=fp8_rowwise shape=256x512x516");
  for (const Family* family : kHopper) {
    int runnable = 0;
    for (const Config& config : family->Candidates(target)) {
      const std::optional<Skip> skip = family->Check(target, config);
      runnable += skip.has_value() ? 0 : 1;
      if (config.at("tma") == 0 || config.at("realign") == 1) continue;
      ASSERT_TRUE(skip.has_value());
      EXPECT_EQ(skip->status, v1::TRIAL_STATUS_INDIVISIBLE);
      EXPECT_THAT(skip->reason, HasSubstr("aligned to 16 bytes, not 4"));
    }
    EXPECT_GT(runnable, 0) << family->name();
  }
}

TEST(HopperFamilies, OfferBothGridsWithAndWithoutTma) {
  for (const char* problem : {"op=fp8_rowwise shape=1x2304x2048", "shape=2048x8192x2048",
                              "op=fp8_grouped_stacked shape=128x2048x5120 groups=16"}) {
    const Target target = OnAnH100(problem);
    std::set<std::pair<int, int>> kinds;
    for (const Family* family : kHopper) {
      for (const Config& config : family->Candidates(target)) {
        if (!family->Check(target, config))
          kinds.emplace(config.at("persistent"), config.at("tma"));
      }
    }
    EXPECT_EQ(kinds.size(), 4) << problem;
  }
}

// A sum of three or more partials would depend on a row's place, which varies for an expert's rows.
TEST(HopperFamilies, SplitTheTilesOfGroupsWithManyRowsOnlyInTwo) {
  const auto most_splits = [](const char* problem) {
    int most = 0;
    for (const Config& config : HopperManyRowsFamily().Candidates(OnAnH100(problem)))
      most = std::max(most, config.at("split_k"));
    return most;
  };
  EXPECT_EQ(most_splits("shape=1024x128x7168"), 4);
  EXPECT_EQ(most_splits("op=grouped_stacked shape=1024x128x7168 groups=4"), 2);
}

TEST(HopperFamilies, ServeNeitherF32NorAnotherArchitecture) {
  Target ampere = OnAnH100("shape=256x256x256");
  ampere.device.set_arch("sm_80");
  for (const Target& target : {ampere, OnAnH100("shape=256x256x256 dtype=f32")}) {
    for (const Family* family : kHopper) EXPECT_THAT(family->Candidates(target), IsEmpty());
  }
}

TEST(HopperFamilies, ShareBinariesBetweenShapes) {
  const Target first = OnAnH100("shape=512x4096x4096");
  const Target second = OnAnH100("shape=400x1000x72 constant_weights=1");
  for (const Family* family : kHopper) {
    const Config config = family->Candidates(first).front();
    EXPECT_TRUE(family->Sources(first, config) == family->Sources(second, config));
  }
}

TEST(HopperFamilies, LaunchNoMoreBlocksToZeroThanNotTo) {
  const std::string problem = "op=fp8_grouped_dynamic shape=256x5120x1024 groups=16";
  for (const Family* family : kHopper) {
    const Config config = family->Candidates(OnAnH100(problem)).front();
    const v1::Plan zeroing = family->MakePlan(OnAnH100(problem), config);
    const v1::Plan leaving = family->MakePlan(OnAnH100(problem + " no_zero_output=1"), config);
    ASSERT_EQ(zeroing.steps_size(), 1);
    EXPECT_EQ(zeroing.steps(0).launch().grid(0).DebugString(),
              leaving.steps(0).launch().grid(0).DebugString());
  }
}

// Every power of two up to 2^bits is as likely as any other.
int64_t AnyExtent(int bits) {
  const int most = 1 << *rc::gen::resize(100, rc::gen::inRange(0, bits + 1));
  return *rc::gen::resize(100, rc::gen::inRange(most / 2 + 1, most + 1));
}

RC_GTEST_PROP(HopperFamilies, GiveAnyProblemALaunchThatTheDeviceTakes, ()) {
  const auto kind = *rc::gen::element<std::string>(
      "", "batch=3", "layout=nn", "layout=tn out_dtype=f32", "layout=tt batch=2",
      "op=fp8_rowwise precise=1", "op=fp8_grouped_stacked groups=40",
      "op=fp8_grouped_dynamic groups=2 precise=1");
  const int64_t rows = AnyExtent(16);
  const Target target =
      OnAnH100(fmt::format("{} shape={}x{}x{}", kind, rows, AnyExtent(17), AnyExtent(15)));
  int runnable = 0;
  for (const Family* family : kHopper) {
    for (const Config& config : family->Candidates(target)) {
      if (family->Check(target, config).has_value()) continue;
      if (runnable++ % 16 != 0) continue;
      const v1::Launch launch =
          family->MakePlan(target, config).steps(config.at("realign")).launch();
      int cluster = 1;
      for (int axis = 0; axis < launch.grid_size(); ++axis) {
        const int along = launch.cluster().empty() ? 1 : launch.cluster(axis);
        const int64_t blocks = Formula::From(launch.grid(axis))->For({.rows = rows});
        RC_ASSERT(blocks >= 1 && blocks % along == 0);
        cluster *= along;
      }
      RC_ASSERT(cluster <= 8);
      RC_ASSERT(launch.shared_bytes() <= target.device.shared_bytes());
      RC_ASSERT(config.at("stages") >= 2 && config.at("stages") <= hopper::kMostStages);
      RC_ASSERT(family->Estimate(target, config) > 0);
    }
  }
  RC_ASSERT(runnable > 0);
}

}  // namespace
}  // namespace gemmtune
