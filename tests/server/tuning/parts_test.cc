// The placement of operands and NVRTC, each by itself.
#include "kernels_src/framework/embedded.h"
#include "ops/problem.h"
#include "server/compile/compiler.h"
#include "server/measure/placement.h"
#include "server/measure/timer.h"
#include "tests/server/tuning/dependent_family.h"
#include "tests/server/tuning/fixture.h"
#include "tests/server/tuning/flawed_family.h"

namespace gemmtune {
namespace {

TEST(Timing, RotatesInputsPastTheCache) {
  v1::Device device = TypicalDevice("sm_90").value();
  const v1::Problem decode = ProblemOf("shape=16x4096x4096");
  EXPECT_EQ(InputSets(device, decode, 40 * kGiB), 5);
  EXPECT_EQ(InputSets(device, decode, 70 * kMiB), 3);
  EXPECT_EQ(InputSets(device, ProblemOf("shape=8x8x8"), 40 * kGiB), 64);
  EXPECT_EQ(InputSets(device, ProblemOf("shape=8192x8192x8192"), 40 * kGiB), 1);
  // The result has no copies, however large it is.
  EXPECT_EQ(InputSets(device, ProblemOf("shape=8192x8192x128"), 200 * kMiB), 38);
  device.set_cache_bytes(256 * kMiB);
  EXPECT_EQ(InputSets(device, decode, 40 * kGiB), 24);
}

TEST(Placement, AlignsOperandsAsStatedAndNoBetter) {
  const v1::Problem problem = ProblemOf("shape=64x64x64 batch=2 align=2,8,16");
  for (const Packing packing : {Packing::kContiguous, Packing::kAwkward}) {
    const Placement placement(problem, packing);
    for (const PlacedOperand& placed : placement.operands()) {
      const int stated = AlignmentOf(problem.align(), placed.operand.slot);
      EXPECT_EQ(CommonAlignment(placed.offset | placed.pitch | placed.batch_stride), stated);
      if (packing == Packing::kContiguous) continue;
      for (const int64_t bytes : {placed.offset, placed.pitch, placed.batch_stride}) {
        EXPECT_EQ(bytes % (2 * stated), stated);
      }
      EXPECT_GT(placed.pitch, placed.operand.RowBytes());
    }
  }
}

TEST(Nvrtc, CompilesTheCheckingKernels) {
  ipc::CompileJob job;
  job.set_name("multiply.cu");
  job.set_text(EmbeddedSource("kernels_src/reference/multiply.cu"));
  for (const std::string& option : Nvrtc().Options(TypicalDevice("sm_90").value())) {
    job.add_options(option);
  }
  ASSERT_OK_AND_ASSIGN(ipc::CompileOutput output, Nvrtc().Compile(job));
  EXPECT_EQ(output.rejection(), "");
  EXPECT_TRUE(output.code().starts_with("\177ELF"));
  EXPECT_GT(output.resources().registers(), 64);

  job.set_text("__global__ void f() { nonsense(); }");
  ASSERT_OK_AND_ASSIGN(output, Nvrtc().Compile(job));
  EXPECT_THAT(output.rejection(), testing::HasSubstr("nonsense"));
}

TEST(Nvrtc, ReportsSpillsAndNotes) {
  const v1::Resources resources = ParsePtxasLog(
      "ptxas info    : (C7510) Potential Performance Loss: wgmma is serialized, 300 registers\n"
      "ptxas         .     304 bytes stack frame, 48 bytes spill stores, 168 bytes spill loads\n"
      "ptxas info    : Used 128 registers, used 1 barriers\n"
      "ptxas info    : Used 14 registers, used 0 barriers\n");
  EXPECT_EQ(resources.registers(), 128);
  EXPECT_EQ(resources.spill_bytes(), 48);
  EXPECT_THAT(resources.notes(), testing::ElementsAre(testing::StartsWith("(C7510) Potential")));
}

TEST_F(TunerTest, CompilesForAGpuThatIsNotThere) {
  const DependentFamily family({DependentFamily::kNone});
  const std::unique_ptr<Tuner> tuner = Start({&family});
  v1::CompileRequest request;
  *request.mutable_problem() = ProblemOf("shape=8x64x1 dtype=f32");
  request.set_arch("sm_90");
  request.set_with_plans(true);
  ASSERT_OK_AND_ASSIGN(const v1::CompileResult result, tuner->Compile(request, {}, {}));
  ASSERT_EQ(result.trials(0).status(), v1::TRIAL_STATUS_COMPILED) << result.trials(0).reason();
  EXPECT_GT(result.trials(0).resources().registers(), 0);
  EXPECT_GE(result.plans().at(0).needs().driver_version(), 12000);

  request.set_arch("sm_1");
  EXPECT_THAT(tuner->Compile(request, {}, {}), IsError(StatusCode::kInvalidArgument, "sm_1"));
}

}  // namespace
}  // namespace gemmtune
