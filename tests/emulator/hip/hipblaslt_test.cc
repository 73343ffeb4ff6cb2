// The driver's use of hipBLASLt, over the stand-ins for it and for HIP.
#include <google/protobuf/util/json_util.h>
#include <hip/hip_runtime_api.h>

#include <cstdlib>

#include "gemmtune/v1/tuner.pb.h"
#include "ops/problem.h"
#include "runtime/devices.h"
#include "tests/emulator/sample.h"
#include "tests/support/matchers.h"
#include "tests/support/problems.h"
#include "tests/support/programs.h"

namespace gemmtune {
namespace {

class HipBlasLt : public testing::Test {
 protected:
  HipBlasLt() {
    setenv("GEMMTUNE_LIBRARY_PATH", WAVE_ROCM ":" WAVE_ROCM "/libraries", /*replace=*/1);
    setenv("GEMMTUNE_HIP_CLANG", WAVE_CLANG_WRAPPER, /*replace=*/1);
  }

  static StatusOr<std::unique_ptr<LibraryKernel>> Load(int device, const std::string& problem,
                                                       int choice = 0) {
    GT_ASSIGN_OR_RETURN(Driver * driver, OpenDriver({v1::BACKEND_HIP, device}));
    v1::LibraryCall call;
    *call.mutable_problem() = ProblemOf(problem);
    call.set_choice(choice);
    return driver->LoadLibrary(call, 0);
  }

  // Runs the kernel on operands with gaps, and checks the result.
  static Status Check(DeviceContext& context, const LibraryKernel& kernel,
                      const std::string& text) {
    const v1::Problem problem = ProblemOf(text);
    const Sample sample(problem, "gfx942", /*awkward=*/true);
    Tensors tensors = sample.tensors();
    Call call{.rows = RowsOf(problem), .stream = context.stream()};
    std::vector<DeviceMemory> memory;
    for (auto& [slot, tensor] : tensors) {
      const int64_t bytes = std::ssize(tensor.bytes());
      GT_ASSIGN_OR_RETURN(memory.emplace_back(), context.Allocate(bytes));
      GT_RETURN_IF_ERROR(context.Upload(memory.back().get(), tensor.bytes().data(), bytes));
      call.operands[slot] = {memory.back().get(), tensor.pitch(), tensor.batch_stride()};
    }
    GT_RETURN_IF_ERROR(kernel.Run(call));
    std::string& out = tensors.at(v1::SLOT_OUT).bytes();
    GT_RETURN_IF_ERROR(
        context.Download(out.data(), call.operands[v1::SLOT_OUT].data, std::ssize(out)));
    return sample.Check(tensors);
  }
};

TEST_F(HipBlasLt, IsRightForEveryLayoutTypeAndRowCount) {
  ASSERT_OK_AND_ASSIGN(const auto context, OpenContext({v1::BACKEND_HIP, 0}));
  for (const char* flags :
       {"layout=nt bias=1", "layout=nn dtype=f16", "layout=tn batch=3", "layout=tt dtype=f32",
        "out_dtype=f32 bias=1", "op=fp8_rowwise bias=1"}) {
    ASSERT_OK_AND_ASSIGN(const auto kernel, Load(0, fmt::format("shape=8x24x48 {}", flags)));
    for (const int rows : {8, 1, 5, 8}) {
      EXPECT_OK(Check(*context, *kernel, fmt::format("shape={}x24x48 {}", rows, flags)))
          << flags << " with " << rows << " rows";
    }
  }
}

TEST_F(HipBlasLt, EachStreamHasItsOwnHandle) {
  ASSERT_OK_AND_ASSIGN(const auto first, OpenContext({v1::BACKEND_HIP, 0}));
  ASSERT_OK_AND_ASSIGN(const auto second, OpenContext({v1::BACKEND_HIP, 0}));
  ASSERT_OK_AND_ASSIGN(const auto kernel, Load(0, "shape=8x8x8"));
  for (DeviceContext* context : {first.get(), second.get(), first.get()}) {
    EXPECT_OK(Check(*context, *kernel, "shape=8x8x8"));
  }
}

// No other test starts the library on device 1.
TEST_F(HipBlasLt, DoesNotStartInACaptureButRunsInOneOnceStarted) {
  ASSERT_EQ(hipSetDevice(1), hipSuccess);
  hipStream_t stream = nullptr;
  ASSERT_EQ(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), hipSuccess);
  Call call{.rows = 8};
  for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT}) {
    ASSERT_EQ(hipMalloc(&call.operands[slot].data, 128), hipSuccess);
    call.operands[slot].pitch = 16;
  }
  ASSERT_EQ(hipSetDevice(0), hipSuccess);  // The caller's device need not be the call's.

  ASSERT_EQ(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal), hipSuccess);
  ASSERT_OK_AND_ASSIGN(const auto kernel, Load(1, "shape=8x8x8"));
  Call captured = call;
  captured.stream = stream;
  EXPECT_THAT(kernel->Run(captured), IsError(StatusCode::kFailedPrecondition, "one call before"));
  hipGraph_t graph = nullptr;
  ASSERT_EQ(hipStreamEndCapture(stream, &graph), hipSuccess);

  EXPECT_OK(kernel->Run(call));
  ASSERT_EQ(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal), hipSuccess);
  EXPECT_OK(kernel->Run(captured));
  ASSERT_EQ(hipStreamEndCapture(stream, &graph), hipSuccess);
  int device = -1;
  ASSERT_EQ(hipGetDevice(&device), hipSuccess);
  EXPECT_EQ(device, 0);
}

TEST_F(HipBlasLt, RefusesWhatItLacks) {
  ASSERT_OK_AND_ASSIGN(const auto context, OpenContext({v1::BACKEND_HIP, 0}));
  EXPECT_OK(Load(0, "shape=8x8x8", 1));
  EXPECT_THAT(Load(0, "shape=8x8x8", 2),
              IsError(StatusCode::kFailedPrecondition, "only 2 choices"));
  EXPECT_THAT(Load(0, "op=fp8_grouped_stacked shape=8x16x16 groups=2"),
              IsError(StatusCode::kFailedPrecondition, "does not offer"));
}

// The sweep checks every winner against the reference.
TEST_F(HipBlasLt, RunsThePartsOfALayer) {
  const TemporaryDirectory scratch = Scratch();
  const std::vector<std::vector<std::string>> layers = {
      {"--op", "linears", "--widths", "16,4,4", "--norm", "--bias"},
      {"--op", "gated", "--activation", "silu"},
      {"--activation", "silu", "--bias"},
      {"--activation", "silu", "--residual", "--norm"}};
  for (std::vector<std::string> command : layers) {
    command.insert(command.begin(), {"tune", "--json", "--shape", "4x24x32", "--set", "choice=0",
                                     "--db", scratch.path() / "store.db"});
    const Outcome outcome = RunCli(command, {"WAVE_ARCH=gfx942"});
    v1::TuneResult result;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(outcome.out, &result).ok())
        << outcome.err;
    EXPECT_EQ(result.winner().family(), "library_sequence");
    EXPECT_GT(result.winner().library_time_us(), 0);
  }
}

TEST_F(HipBlasLt, WinsASweepInRocm6AndInRocm7) {
  for (const auto& [version, arch] : {std::pair(1000, "gfx942"), std::pair(100100, "gfx950")}) {
    const TemporaryDirectory scratch = Scratch();
    const Outcome outcome =
        RunCli({"tune", "--json", "--op", "fp8_rowwise", "--shape", "4x16x32", "--set", "choice=0",
                "--db", scratch.path() / "store.db"},
               {fmt::format("WAVE_HIPBLASLT={}", version), fmt::format("WAVE_ARCH={}", arch)});
    v1::TuneResult result;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(outcome.out, &result).ok())
        << outcome.err;
    EXPECT_EQ(result.winner().family(), "hipblaslt");
    EXPECT_GT(result.winner().library_time_us(), 0);
    EXPECT_EQ(result.winner().device().library_version(), version);
  }
}

}  // namespace
}  // namespace gemmtune
