// Everything that a sweep on one of NVIDIA's GPUs compiles does so for each architecture.
#include <set>

#include "kernels_src/reference/source.h"
#include "tests/kernels_src/ampere/fixture.h"

namespace gemmtune {
namespace {

class NvidiaSources : public OnEachNvidiaArch {
 protected:
  // The assembler refuses an instruction that the architecture lacks whether or not it optimizes.
  Status CompileQuickly(const Source& source) {
    GT_ASSIGN_OR_RETURN(const wire::Compiler nvrtc, Nvrtc().Identify());
    if (nvrtc.driver_version() < 13000) return Compile(source).status();
    return Compile(source, {"--Ofast-compile=max"}).status();
  }
};
FOR_EACH_NVIDIA_ARCH(NvidiaSources);

// Of each family, the candidate with the most steps, which brings in the shared ones.
TEST_P(NvidiaSources, EachFamilyCompiles) {
  std::set<std::string> families;
  for (const char* problem :
       {"shape=8x64x4099 layout=nn", "shape=8x64x64 dtype=f32", "op=mx_gemm shape=8x64x4096",
        "op=fp8_grouped_stacked shape=8x64x64 groups=4", "op=sum shape=64x4096 dims=1",
        "op=index_shuffle shape=64x16"}) {
    const Target target = On(problem);
    for (const Family* family : BuiltInFamilies()) {
      std::vector<Source> most;
      for (const Config& config : family->Candidates(target)) {
        if (family->Check(target, config).has_value()) continue;
        std::vector<Source> sources = family->Sources(target, config);
        if (sources.size() > most.size()) most = std::move(sources);
      }
      for (const Source& source : most) {
        EXPECT_OK(CompileQuickly(source)) << source.name << " for " << problem;
        families.insert(family->name());
      }
    }
  }
  EXPECT_THAT(families, testing::IsSupersetOf({"ampere_mma", "portable_shuffle", "portable_sum"}));
}

TEST_P(NvidiaSources, TheCheckingKernelsCompile) {
  EXPECT_OK(CompileQuickly(CheckingSource(ProblemOf("shape=8x8x32"))));
  EXPECT_OK(CompileQuickly(CheckingSource(ProblemOf("op=mx_gemm shape=8x8x32"))));
}

}  // namespace
}  // namespace gemmtune
