// Every candidate of the MX families, on a GPU. A wrong result is a bug and no skip.
#include "kernels_src/nvidia_arch.h"
#include "tests/kernels_src/mx/problems.h"
#include "tests/server/tuning/fixture.h"

namespace gemmtune::mx {
namespace {

using MxOnAGpu = TunerTest;

// Only a winner is checked at other row counts, pitches and scales, so each family tunes alone.
TEST_F(MxOnAGpu, EveryCandidateIsRightAtEveryEdge) {
  for (const Family* family : kFamilies) {
    const std::unique_ptr<Tuner> tuner = Start({family});
    const v1::Device device = tuner->devices().devices(0);
    if (NearestNvidiaArch(device) == nullptr) GTEST_SKIP() << "no NVIDIA GPU from sm_80 on";
    for (const std::string& problem : kAwkwardProblems) {
      const v1::TuneRequest request = ThoroughRequest(problem, "cuda:0");
      const Target target{device, request.problem()};
      const std::vector<Config> configs = family->Candidates(target);
      if (configs.empty() || family->Check(target, configs.front()).has_value()) continue;
      ExpectOnly({"timed"}, *tuner, request);
    }
  }
}

}  // namespace
}  // namespace gemmtune::mx
