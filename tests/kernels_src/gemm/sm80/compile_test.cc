// Everything that a sweep on one of NVIDIA's GPUs compiles does so for each architecture.
#include <set>

#include "kernels_src/families.h"
#include "kernels_src/reference/source.h"
#include "kernels_src/steps/dequantize.h"
#include "kernels_src/steps/reduce.h"
#include "tests/kernels_src/gemm/sm80/fixture.h"

namespace gemmtune {
namespace {

class NvidiaSources : public OnEachNvidiaArch {
 protected:
  // The assembler refuses an instruction that the architecture lacks whether or not it optimizes.
  Status CompileQuickly(const Source& source) {
    GT_ASSIGN_OR_RETURN(const std::vector<ipc::Compiler> found, Nvrtc().Identify());
    if (found.front().driver_version() < 13000) return Compile(source).status();
    return Compile(source, {"--Ofast-compile=max"}).status();
  }
};
FOR_EACH_NVIDIA_ARCH(NvidiaSources);

// It compiles the kernel of each family's default.
TEST_P(NvidiaSources, EachFamilyCompiles) {
  std::set<std::string> families;
  for (const char* problem :
       {"shape=8x64x4096", "shape=8x64x64 dtype=f32", "op=mx_gemm shape=8x64x4096",
        "op=fp8_grouped_stacked shape=8x64x64 groups=4", "op=sum shape=64x4096 dims=1",
        "op=index_shuffle shape=64x16"}) {
    const Target target = On(problem);
    for (const Family* family : BuiltInFamilies()) {
      const std::vector<Config> configs = family->Candidates(target);
      if (family->is_library() || configs.empty()) continue;
      const Source source = family->Sources(target, configs.front()).front();
      EXPECT_OK(CompileQuickly(source)) << source.name << " for " << problem;
      families.insert(family->name());
    }
  }
  EXPECT_THAT(families, testing::IsSupersetOf({"ampere_mma", "direct_mma", "f32_fma",
                                               "portable_shuffle", "portable_sum"}));
}

TEST_P(NvidiaSources, TheSharedStepsCompile) {
  EXPECT_OK(CompileQuickly(RealignmentSource()));
  EXPECT_OK(CompileQuickly(ReduceSource(*GemmSpec::Of(ProblemOf("shape=8x8x8")))));
  EXPECT_OK(CompileQuickly(DequantizeSource(On("op=mx_gemm shape=8x8x32 dtype=mxfp6_e2m3"))));
}

TEST_P(NvidiaSources, TheCheckingKernelsCompile) {
  for (const char* problem : {"op=gated shape=8x8x32 activation=silu", "op=mx_gemm shape=8x8x32"}) {
    for (const Source& source : CheckingSources(ProblemOf(problem)))
      EXPECT_OK(CompileQuickly(source));
  }
}

}  // namespace
}  // namespace gemmtune
