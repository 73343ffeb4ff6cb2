#include "kernels_src/reference/source.h"
#include "tests/server/compile/fixture.h"

namespace gemmtune {
namespace {

using CheckingSources = CompileTest;

// gfx942 and gfx1201 differ in their waves and their FP8, and gfx950 may need the other compiler.
TEST_F(CheckingSources, CompileForEachKindOfGpu) {
  for (const char* arch : {"sm_90", "gfx942", "gfx950", "gfx1201"}) {
    for (const char* problem : {"shape=8x8x32", "op=mx_gemm shape=8x8x32"}) {
      EXPECT_THAT(Compile(arch, CheckingSource(ProblemOf(problem))), Ended("compiled", ""))
          << arch << ", " << problem;
    }
  }
}

}  // namespace
}  // namespace gemmtune
