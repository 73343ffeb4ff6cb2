// The Triton example's whole way, over the stand-in for HIP. The real Triton compiles it, but the
// emulator cannot run those binaries. It runs a twin in HIP, which has the same parameters.
#include <hip/hip_runtime_api.h>

#include "tests/emulator/hip/fixture.h"
#include "tests/emulator/host_build.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;

constexpr const char* kTwin = R"(
extern "C" __global__ __launch_bounds__(256) void matmul(
    const unsigned short* a, const unsigned short* b, unsigned short* c, int m, int n, int k,
    int a_stride, int b_stride, int c_stride, void* scratch, void* profile) {
  if (scratch != nullptr || profile != nullptr || gridDim.x != (m + 15) / 16 * ((n + 63) / 64)) return;
  for (int i = blockIdx.x * 256 + threadIdx.x; i < m * n; i += gridDim.x * 256) {
    float sum = 0;
    for (int d = 0; d < k / STEP * STEP; ++d) {
      sum += __builtin_bit_cast(float, unsigned(a[i / n * a_stride + d]) << 16) *
             __builtin_bit_cast(float, unsigned(b[i % n * b_stride + d]) << 16);
    }
    const auto bits = __builtin_bit_cast(unsigned, sum);
    c[i / n * c_stride + i % n] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
})";

class TritonOverHip : public OverHip {
 protected:
  // It keeps the example's smallest tile. The persistent variant's twin drops the tail of K.
  void SetUp() override {
    const Path example = GEMMTUNE_EXAMPLE;
    std::filesystem::copy(example / "matmul.py", scratch_.path());
    ASSERT_OK(
        WriteFile(scratch_.path() / "triton.toml",
                  ReadFile(example / "triton.toml").value() +
                      "[params]\nBLOCK_M = 16\nBLOCK_N = 64\nBLOCK_K = 64\npersistent = [0, 1]\n"));
    for (const int persistent : {0, 1}) {
      const Path files = scratch_.path() / std::to_string(persistent);
      const Outcome compiled = Run(
          fmt::format("compile --arch gfx942 --shape 20x80x80 --set persistent={} --output {}{}",
                      persistent, files.string(), kernel_));
      ASSERT_TRUE(compiled.exit.ok()) << compiled.err;
      ASSERT_OK_AND_ASSIGN(const Path twin,
                           BuildForHost(kTwin, {"--offload-arch=gfx942", "-include", HipPrelude(),
                                                persistent == 1 ? "-DSTEP=64" : "-DSTEP=1"}));
      for (const auto& entry : std::filesystem::directory_iterator(files)) {
        const Path& file = entry.path();
        if (file.extension() != ".hsaco") continue;
        ASSERT_OK(WriteFile(HostBuildOf(ReadFile(file).value()), ReadFile(twin).value()));
      }
    }
  }

  const std::string kernel_ = " --kernel " + (scratch_.path() / "triton.toml").string();
};

TEST_F(TritonOverHip, ItIsCheckedStoredAndLaunchedFromASnapshot) {
  const Outcome tuned = Run("tune --shape 20x80x80 --budget 600" + kernel_);
  EXPECT_THAT(tuned.out, testing::AllOf(HasSubstr("1  timed"), HasSubstr("1  wrong_result"),
                                        HasSubstr("it holds for M = 17 to 24\n")))
      << tuned.err;
  const std::string found = Run("lookup --shape 23x80x80 --json" + kernel_).out;
  EXPECT_THAT(found, testing::AllOf(HasSubstr(R"("compiler": "Triton 3.)"),
                                    HasSubstr(R"("stale": false)")));

  ASSERT_TRUE(Run("export " + snapshot_.string()).exit.ok());
  options_.snapshot = snapshot_.c_str();
  options_.kernel = "my_matmul";
  const Launcher launcher(options_);
  constexpr uint16_t kOne = 0x3F80;
  constexpr uint16_t kEighty = 0x42A0;
  constexpr size_t kBytes = sizeof(uint16_t) * 80 * 80;
  std::vector<uint16_t> values(kBytes / sizeof(uint16_t), kOne);
  void* ones = nullptr;
  void* out = nullptr;
  ASSERT_EQ(hipMalloc(&ones, kBytes), hipSuccess);
  ASSERT_EQ(hipMalloc(&out, kBytes), hipSuccess);
  ASSERT_EQ(hipMemcpyAsync(ones, values.data(), kBytes, hipMemcpyDefault, nullptr), hipSuccess);
  Problem problem;
  problem.backend = GEMMTUNE_HIP;
  problem.m = 23;
  problem.n = problem.k = 80;
  Operands operands;
  operands.a = operands.b = ones;
  operands.out = out;
  EXPECT_TRUE(launcher.Launch(problem, operands));
  values.resize(problem.m * problem.n);
  ASSERT_EQ(hipMemcpyAsync(values.data(), out, values.size() * sizeof(uint16_t), hipMemcpyDefault,
                           nullptr),
            hipSuccess);
  ASSERT_EQ(hipStreamSynchronize(nullptr), hipSuccess);
  EXPECT_THAT(values, testing::Each(kEighty));

  problem.a.row = int64_t{1} << 27;
  EXPECT_THAT(gemmtune_launch(launcher.get(), &problem, &operands),
              Fails(GEMMTUNE_UNSUPPORTED, "32-bit offsets"));
}

TEST_F(TritonOverHip, AJobWaitsForAServerThatHasTriton) {
  ASSERT_OK(WriteFile(scratch_.path() / "shapes.csv", "M,N,K\n20,80,80\n3,16,96\n"));
  const std::string batch = "batch " + (scratch_.path() / "shapes.csv").string() + kernel_;
  const CommandLine serve = {"serve", "--listen",        "127.0.0.1:0",      "--db",
                             db_,     "--allow-kernels", "--exit-when-empty"};
  {
    const ScopedVariable no_python("GEMMTUNE_PYTHON", "/no/python");
    EXPECT_THAT(Run(batch).err, HasSubstr("no Python with Triton"));
  }
  ASSERT_TRUE(Run(batch + " --detach").exit.ok());
  ASSERT_TRUE(RunCli(serve, {"GEMMTUNE_PYTHON=/no/python"}).exit.ok());
  EXPECT_THAT(Run("jobs 1").out, HasSubstr("2 queued"));
  ASSERT_TRUE(RunCli(serve).exit.ok());
  EXPECT_THAT(Run("jobs 1").out, HasSubstr("2 tuned"));
}

}  // namespace
}  // namespace gemmtune
