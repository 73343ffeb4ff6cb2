// A short sweep of each operation on each architecture. The sweep's own checking kernels run on the
// emulator too, and must agree with the candidates.
#include "tests/emulator/fixture.h"
#include "tests/emulator/hip/fixture.h"

namespace gemmtune {
namespace {

class SweepsOverHip : public OverHip, public testing::WithParamInterface<std::string> {
 protected:
  void Sweep(const std::string& flags) const {
    SCOPED_TRACE(flags);
    Tune("--device hip:0 " + flags, GetParam());
  }
};
FOR_EACH_ARCH(SweepsOverHip);

TEST_P(SweepsOverHip, Products) {
  const std::string few = " --set block_n=64 --set stages=1";
  Sweep("--shape 20x40x136 --dtype f16 --layout nn --batch 2" + few);
  Sweep("--op mx_gemm --dtype mxfp4 --shape 8x40x288" + few);
  Sweep("--op mx_gemm --dtype mxfp6_e3m2 --weight-only --shape 8x40x288" + few);
  if (!HasFp8(GetParam())) {
    EXPECT_THAT(Run("tune --device hip:0 --op fp8_rowwise --shape 8x40x144", GetParam()).err,
                testing::HasSubstr("has no FP8"));
    return;
  }
  Sweep("--op fp8_rowwise --bias --shape 8x40x144" + few);
  Sweep("--op fp8_grouped_dynamic --groups 3 --shape 8x40x144" + few);
}

TEST_P(SweepsOverHip, TheTutorialsOwnKernel) {
  Sweep("--shape 128x70x40 --set BLOCK_N=64 --budget 600 --kernel " GEMMTUNE_EXAMPLE "/hip.toml");
}

TEST_P(SweepsOverHip, SumAndShuffle) {
  Sweep("--op sum --shape 30x5x40 --dims 0,2 --dtype bf16 --set threads=256");
  Sweep("--op index_shuffle --shape 40x24 --top-k 3 --dtype f32 --set values=8 --set threads=64");
}

}  // namespace
}  // namespace gemmtune
