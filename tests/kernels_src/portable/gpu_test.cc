// Every candidate of the portable families, on any GPU. A wrong result is a bug and no skip.
#include "tests/server/tuning/fixture.h"
#include "tests/support/draws.h"

namespace gemmtune {
namespace {

class PortableOnGpu : public TunerTest {
 protected:
  void SetUp() override {
    tuner_ = Start(BuiltInFamilies());
    const v1::Device device = tuner_->devices().devices(0);
    if (device.backend() == v1::BACKEND_CPU) GTEST_SKIP() << "no GPU";
    device_ = device.id();
  }

  void ExpectEveryCandidate(const std::string& problem) {
    ExpectOnly({"timed", "over_limit"}, *tuner_, ThoroughRequest(problem, device_));
  }

 private:
  std::unique_ptr<Tuner> tuner_;
  std::string device_;
};

TEST_F(PortableOnGpu, EverySumIsRightAtEveryEdge) {
  for (const std::string problem :
       {"shape=1", "shape=1000003 dtype=f16", "shape=301x4097 dims=1 dtype=bf16",
        "shape=30001x11 dims=1", "shape=10001x7 dims=0 dtype=bf16", "shape=2x70000 dims=0",
        "shape=5x33x3x17x6 dims=1,3", "shape=6x5x40x3x19 dims=0,2,4 dtype=f16"}) {
    ExpectEveryCandidate("op=sum " + problem);
  }
}

TEST_F(PortableOnGpu, EveryShuffleIsRightAtEveryEdge) {
  for (const std::string problem : {"shape=1x1", "shape=40001x16 top_k=2", "shape=70x1024 top_k=16",
                                    "shape=130x321 top_k=8 dtype=f32", "shape=33x5 top_k=5"}) {
    ExpectEveryCandidate("op=index_shuffle " + problem);
  }
}

TEST_F(PortableOnGpu, EveryCandidateIsRightForRandomShapes) {
  Draws draws(1);
  for (int i = 0; i < 5; ++i) {
    ExpectEveryCandidate(draws.Sum(4'000'000));
    ExpectEveryCandidate(draws.Shuffle(500'000));
  }
}

}  // namespace
}  // namespace gemmtune
