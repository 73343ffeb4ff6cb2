// Where the CTAs of a dependent launch start, while the kernel before it still runs.
#include "runtime/cuda/api.h"
#include "tests/support/arguments.h"
#include "tests/support/device_test.h"

namespace gemmtune {
namespace {

constexpr int kMostSms = 1024;

struct Census {
  int most_together = 0;  // An SM held this many of the follower's CTAs at once.
  int beside_leader = 0;  // This many of them started beside one of the leader's.
  std::array<int, kMostSms> leaders{};
  std::array<int, kMostSms> followers{};
};

constexpr const char* kKernels = R"(
struct Census {
  int most_together, beside_leader, leaders[MOST_SMS], followers[MOST_SMS];
};

__device__ unsigned Sm() {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  return sm;
}

__device__ void Linger(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}

extern "C" __global__ void leader(Census* census) {
  atomicAdd(&census->leaders[Sm()], 1);
  __threadfence();
  asm volatile("griddepcontrol.launch_dependents;");
  Linger(1000000);
  atomicSub(&census->leaders[Sm()], 1);
  __threadfence();
}

extern "C" __global__ void follower(Census* census) {
  if (atomicAdd(&census->leaders[Sm()], 0) > 0) atomicAdd(&census->beside_leader, 1);
  atomicMax(&census->most_together, atomicAdd(&census->followers[Sm()], 1) + 1);
  asm volatile("griddepcontrol.wait;" ::: "memory");
  Linger(50000);
  atomicSub(&census->followers[Sm()], 1);
  __threadfence();
}
)";

struct Grid {
  int blocks = 0;
  int64_t shared_bytes = 0;
  int cluster = 1;
  v1::Carveout carveout = v1::CARVEOUT_UNSPECIFIED;
};

class Overlap : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && device().arch() != "sm_90") GTEST_SKIP() << "the sizes are Hopper's";
  }

  int Sms() const { return device().multiprocessors(); }

  StatusOr<std::unique_ptr<Executable>> LoadPair(const Grid& leader, const Grid& follower) const {
    GT_ASSIGN_OR_RETURN(
        const v1::Binary binary,
        Compile({"overlap.cu", kKernels, {{"MOST_SMS", std::to_string(kMostSms)}}}));
    v1::Plan plan;
    plan.add_binaries(binary.hash());
    plan.mutable_needs()->mutable_rows()->set_most(1);
    for (const auto& [entry, grid] : {std::pair("leader", leader), {"follower", follower}}) {
      v1::Launch& launch = AddLaunch(plan, entry);
      *launch.add_grid() = Constant(grid.blocks);
      if (grid.cluster > 1) launch.add_cluster(grid.cluster);
      launch.add_block(1);
      launch.set_shared_bytes(grid.shared_bytes);
      launch.set_carveout(grid.carveout);
      AddArgument(launch, PointerTo(v1::SLOT_OUT));
    }
    plan.mutable_steps(1)->mutable_launch()->set_dependent(true);
    return Executable::Load(driver(), plan, {&binary, 1});
  }

  Census CensusOf(const Grid& leader, const Grid& follower) const {
    const std::unique_ptr<Executable> pair = LoadPair(leader, follower).value();
    const DeviceMemory memory = context_->Allocate(sizeof(Census)).value();
    Call call{.rows = 1, .stream = context_->stream()};
    call.operands[v1::SLOT_OUT].data = memory.get();
    Census census;
    EXPECT_OK(context_->Upload(memory.get(), &census, sizeof(census)));
    const auto graph = context_->Record([&] { return pair->Run(call); }).value();
    EXPECT_OK(graph->Launch());
    EXPECT_OK(context_->Download(&census, memory.get(), sizeof(census)));
    return census;
  }
};

TEST_F(Overlap, CtasDoNotCrowdOntoTheSmsThatAreFreeFirst) {
  const Grid leader{.blocks = Sms() / 2, .shared_bytes = device().shared_bytes()};
  ASSERT_GT(CensusOf(leader, {.blocks = Sms()}).most_together, 1);
  // The kernel is the same, and must not keep a larger carve-out that it had before.
  for (const auto& [carveout, bytes] :
       {std::pair(v1::CARVEOUT_SHARED, 1024), {v1::CARVEOUT_L1, 1024}, {v1::CARVEOUT_L1, 0}}) {
    SCOPED_TRACE(fmt::format("{} with {} bytes", v1::Carveout_Name(carveout), bytes));
    EXPECT_EQ(CensusOf(leader, {Sms(), bytes, 1, carveout}).most_together, 1);
    EXPECT_EQ(CensusOf(leader, {Sms() + 1, bytes, 1, carveout}).most_together, 2);
    EXPECT_EQ(CensusOf(leader, {3 * Sms(), bytes, 1, carveout}).most_together, 3);
    EXPECT_EQ(CensusOf(leader, {Sms() / 6 * 4, bytes, 4, carveout}).most_together, 1);
  }
}

TEST_F(Overlap, AKernelThatNeedsL1DoesNotStartBesideOneThatTookIt) {
  const Grid leader{.blocks = Sms(), .shared_bytes = 200 * kKiB};
  ASSERT_GT(CensusOf(leader, {.blocks = Sms()}).beside_leader, 0);
  EXPECT_EQ(CensusOf(leader, {.blocks = Sms(), .carveout = v1::CARVEOUT_L1}).beside_leader, 0);
}

// A use of the default stream would spoil the capture of a stream that waits for it.
TEST_F(Overlap, LoadingLeavesACaptureIntact) {
  const cuda::Api& api = *cuda::Api::Get().value();
  void* blocking = nullptr;
  ASSERT_EQ(api.StreamCreate(&blocking, 0), 0);
  const GpuHandle stream(blocking, api.StreamDestroy);
  ASSERT_EQ(api.StreamBeginCapture(blocking, kThreadLocalCapture), 0);
  EXPECT_OK(LoadPair({.blocks = 1}, {8, 3 * kKiB, 2, v1::CARVEOUT_SHARED}));
  void* graph = nullptr;
  ASSERT_EQ(api.StreamEndCapture(blocking, &graph), 0);
  api.GraphDestroy(graph);
}

}  // namespace
}  // namespace gemmtune
