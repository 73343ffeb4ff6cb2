// Jobs that carry a user's kernel.

#include <absl/strings/str_replace.h>

#include "tests/server/jobs/fixture.h"
#include "tests/server/service/key_ring.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kJobSource = R"(
extern "C" void dot(const float* a, const float* b, float* out, int m, int n, int k) {
  static_assert(GOOD, "a bad candidate");  // A trade secret.
  for (int i = 0; i < m * n; ++i) {
    out[i] = 0;
    for (int d = 0; d < k; ++d) out[i] += a[i / n * k + d] * b[i % n * k + d];
  }
})";

constexpr const char* kJobManifest = R"(
name = "dot"
dtype = "f32"
backend = "cpu"
source = "dot.cc"
entry = "dot"
args = ["a", "b", "out", "m", "n", "k"]
[params]
GOOD = [1, 0]
)";

class KernelJob : public BatchTest {
 protected:
  KernelJob() {
    Write("dot.cc", kJobSource);
    Write("dot.toml", kJobManifest);
    Write("shapes.csv", "M,N,K\n2,8,16\n3,8,24\n");
  }

  void Write(const std::string& name, const std::string& text) const {
    EXPECT_OK(WriteFile(directory_.path() / name, text));
  }

  std::string As(const std::string& role, const TestServer& server) const {
    return fmt::format(" --server {} --token-file {}", server.address(), keys_[role]);
  }

  const std::string batch_ = "batch @/shapes.csv --kernel @/dot.toml";
  const KeyRing keys_;
};

TEST_F(KernelJob, TunesEachShapeWithTheManifestsTypes) {
  const Outcome outcome = Run(batch_);
  EXPECT_THAT(outcome.out, HasSubstr("2 tuned")) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("the manifest says the rest, as in gemm 2x8x16 f32"));
  EXPECT_THAT(Output("lookup --kernel @/dot.toml --shape 3x8x24"), HasSubstr("dot GOOD=1"));
  EXPECT_THAT(Output(batch_), HasSubstr("2 cached"));

  const std::string trials = Output("tune --kernel @/dot.toml --shape 3x8x24 --json");
  EXPECT_THAT(trials, HasSubstr("dot.cc:3:"));
  EXPECT_THAT(trials, Not(HasSubstr("secret")));
}

TEST_F(KernelJob, LeavesOutWhatTheKernelDoesNotCompute) {
  Write("shapes.csv", "M,N,K,dtype,bias\n2,8,16,f32,0\n3,8,16,bf16,0\n4,8,16,f32,1\n");
  const Outcome outcome = Run(batch_ + " --detach");
  EXPECT_THAT(outcome.err, HasSubstr("dot does not compute them: 2 of 3 problems"));
  EXPECT_THAT(Output("jobs"), HasSubstr("1 queued"));
}

TEST_F(KernelJob, AKernelForAnotherDeviceOrAMisspeltParameterIsRefusedAtOnce) {
  EXPECT_THAT(Run(batch_ + " --set GOD=1").err, HasSubstr("the parameter \"GOD\""));
  Write("dot.toml", absl::StrReplaceAll(kJobManifest, {{"\"cpu\"", "'triton'\ngrid = [1]"}}));
  EXPECT_THAT(Run(batch_ + " --device cpu").err, HasSubstr("needs a GPU"));
  EXPECT_THAT(Output("jobs"), HasSubstr("no jobs"));
}

TEST_F(KernelJob, OnlyAnAdminSubmitsOrRetriesItAndNoReplyHoldsTheSource) {
  const TestServer server(db_, {}, {"--tokens", keys_["tokens"], "--allow-kernels"});
  const std::string failing = batch_ + " --set GOOD=0";
  EXPECT_THAT(Run(failing + As("tune", server)).err, HasSubstr("needs the role admin"));
  EXPECT_THAT(Run(failing + As("admin", server)).out, HasSubstr("2 failed"));

  const std::string shown = Output("jobs 1 --json" + As("lookup", server));
  EXPECT_THAT(shown, HasSubstr("\"kernel\": \"dot@"));
  EXPECT_THAT(shown, HasSubstr("dot.cc:3:"));
  EXPECT_THAT(shown, HasSubstr("\"failures\": 1"));
  EXPECT_THAT(shown, Not(testing::ContainsRegex("secret|\"source\"")));

  EXPECT_THAT(Run("jobs 1 --retry" + As("tune", server)).err, HasSubstr("needs the role admin"));
  EXPECT_THAT(Output("jobs" + As("lookup", server)), HasSubstr("2 failed"));
  EXPECT_THAT(Output("jobs 1 --retry" + As("admin", server)), Not(HasSubstr("failed")));
}

TEST_F(KernelJob, OnlyAServerThatAllowsKernelsTakesIt) {
  Output(batch_ + " --detach");
  const TestServer plain(db_);
  const std::string through = " --server " + plain.address();
  EXPECT_THAT(Run(batch_ + through).err, HasSubstr("--allow-kernels"));
  EXPECT_THAT(Run("jobs 1 --retry" + through).err, HasSubstr("--allow-kernels"));
  // It passes on to a later job.
  EXPECT_THAT(Output(Workload(1) + " --device cpu" + through), HasSubstr("1 tuned"));
  EXPECT_THAT(Output("jobs 1"), HasSubstr("2 queued"));

  const TestServer willing(db_, {}, {"--allow-kernels"});
  EXPECT_THAT(Output("jobs 1 --watch" + through), HasSubstr("2 tuned"));
}

}  // namespace
}  // namespace gemmtune
