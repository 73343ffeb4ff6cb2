// What a source may cost, and what it may put on a command line.
#include "server/compile/plain_words.h"
#include "tests/server/compile/fixture.h"

namespace gemmtune {
namespace {

// Its preprocessing takes a few hundred megabytes.
Source Greedy() {
  std::string text = "#define TWICE(x) x x\n#define DROP(x)\n#define EXPAND(x) DROP(x)\nEXPAND(";
  for (int i = 0; i < 23; ++i) text += "TWICE(";
  return {"greedy.cu", text + "1" + std::string(24, ')')};
}

class EachCompiler : public CompileTest, public testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(, EachCompiler, testing::Values("cpu", "sm_90", "gfx942", "gfx950"));

TEST_P(EachCompiler, StopsAtItsMemoryLimitAndRemembersNothing) {
  options_.compile_memory_bytes = 200 * kMiB;
#ifndef __SANITIZE_ADDRESS__  // Its quarantine alone is larger than that.
  EXPECT_THAT(Compile(GetParam(), {"modest.cu", "namespace {}"}), Ended("compiled", ""));
#endif
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(Compile(GetParam(), Greedy()),
                Ended("over_limit", "the compiler ran out of memory; its limit is 200"));
    EXPECT_FALSE(result_.cached());
  }
}

TEST_P(EachCompiler, TakesASourcesNameAsNoPath) {
  const Path name = directory_.path() / "a \"b\"\n.cu";
  EXPECT_THAT(Compile(GetParam(), {name, "#error stop"}), Ended("compile_failed", "a__b__.cu"));
  EXPECT_FALSE(exists(name));
}

TEST_F(CompileTest, ADefinitionThatIsNoPlainWordReachesNoCompiler) {
  const Path mark = directory_.path() / "ran";
  WrapCompiler(fmt::format("[ \"$1\" = --version ] || : > '{}'", mark.string()));
  for (const char* value : {"1 -o out", "$(true)", "\"file\"", "1\n2", "@file", "-", "1+1", ""}) {
    EXPECT_THAT(Compile("cpu", {"a.cc", "", {{"SIZE", value}}}),
                Ended("compile_failed", "neither an integer nor an identifier"));
  }
  for (const char* name : {"A B", "A=1", "F(x)", "1A", ""}) {
    EXPECT_THAT(Compile("cpu", {"a.cc", "", {{name, "1"}}}),
                Ended("compile_failed", "is no identifier"));
  }
  EXPECT_FALSE(exists(mark));
  EXPECT_THAT(
      Compile("cpu", {"a.cc", "static_assert(A + 3 == 0 && _b);", {{"A", "-3"}, {"_b", "true"}}}),
      Ended("compiled", ""));
  EXPECT_TRUE(exists(mark));
}

TEST(PlainWords, ADevicesWordsAreCheckedToo) {
  v1::Device device = *TypicalDevice("gfx942");
  device.add_cpu_features("sse4.2");
  EXPECT_OK(CheckPlainWords(device, {}));
  device.add_cpu_features("arch=native");
  EXPECT_THAT(CheckPlainWords(device, {}), IsError(StatusCode::kInvalidArgument, "arch=native"));
  device.set_arch("gfx942 -v");
  EXPECT_THAT(CheckPlainWords(device, {}), IsError(StatusCode::kInvalidArgument, "architecture"));
}

TEST(PlainWords, ANameIsNeitherAPathNorAnOption) {
  EXPECT_EQ(PlainName("hopper/many_rows.cu"), "many_rows.cu");
  EXPECT_EQ(PlainName("a/.."), "_..");
  EXPECT_EQ(PlainName("-o"), "_-o");
  EXPECT_EQ(PlainName("a/"), "_");
}

}  // namespace
}  // namespace gemmtune
