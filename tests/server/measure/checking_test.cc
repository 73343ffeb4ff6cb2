#include "kernels_src/reference/source.h"
#include "tests/server/compile/fixture.h"

namespace gemmtune {
namespace {

using Checking = CompileTest;

// gfx942 and gfx1201 differ in their waves and their FP8, and gfx950 may need the other compiler.
TEST_F(Checking, CompilesForEachKindOfGpu) {
  for (const char* arch : {"sm_90", "gfx942", "gfx950", "gfx1201"}) {
    for (const char* problem :
         {"op=gated shape=8x8x32 activation=silu", "op=mx_gemm shape=8x8x32"}) {
      for (const Source& source : CheckingSources(ProblemOf(problem)))
        EXPECT_THAT(Compile(arch, source), Ended("compiled", "")) << arch << ", " << problem;
    }
  }
}

}  // namespace
}  // namespace gemmtune
