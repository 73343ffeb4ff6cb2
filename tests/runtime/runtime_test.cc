#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <thread>

#include "base/hash.h"
#include "kernels_src/framework/embedded.h"
#include "runtime/adapt.h"
#include "runtime/devices.h"
#include "runtime/executable.h"
#include "runtime/formula.h"
#include "runtime/needs.h"
#include "tests/runtime/host_kernel.h"
#include "tests/support/arguments.h"
#include "tests/support/matchers.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr StatusCode kMalformed = StatusCode::kInvalidArgument;
constexpr StatusCode kUnmet = StatusCode::kFailedPrecondition;

constexpr const char* kKernels = R"(
struct Params { long long* out; long long values[5]; };

// Copies its integer arguments.
extern "C" void echo(const Params* p, const Block*) {
  for (int i = 0; i < 5; ++i) p->out[i] = p->values[i];
}

// Adds one to its block's element, unless its scratch memory is misaligned or shared.
extern "C" void count(const Params* p, const Block* b) {
  long long* const own = p->out + (b->index[2] * b->count[1] + b->index[1]) * b->count[0] + b->index[0];
  long long* volatile* const scratch = static_cast<long long**>(b->scratch);
  for (int i = 0; i < 512; ++i) scratch[i] = own;
  bool intact = reinterpret_cast<unsigned long long>(scratch) % 64 == 0;
  for (int i = 0; i < 512; ++i) intact &= scratch[i] == own;
  *own += intact;
})";

v1::Integer Scalar(int index) {
  v1::Integer integer;
  integer.set_scalar(index);
  return integer;
}

class Plans : public testing::Test {
 protected:
  void SetUp() override {
    const Source source = {.text = EmbeddedSource("kernels_src/device/cpu_block.cuh") + kKernels};
    ASSERT_OK_AND_ASSIGN(binary_, CompileHostKernel(source, HostDriver().device()));
    plan_.add_binaries(binary_.hash());
    plan_.mutable_needs()->mutable_rows()->set_least(1);
    plan_.mutable_needs()->mutable_rows()->set_most(100);
    call_.operands[v1::SLOT_OUT].data = out_.data();
  }

  // A launch of `count` with a block for each row.
  v1::Launch& AddCount() {
    v1::Launch& launch = AddLaunch(plan_, "count");
    *launch.add_grid() = FromRows();
    launch.set_shared_bytes(4096);
    AddArgument(launch, PointerTo(v1::SLOT_OUT));
    return launch;
  }

  StatusOr<std::unique_ptr<Executable>> Load() {
    return Executable::Load(HostDriver(), plan_, {&binary_, 1});
  }

  Status LoadAndRun() {
    GT_ASSIGN_OR_RETURN(const auto executable, Load());
    return executable->Run(call_);
  }

  v1::Binary binary_;
  v1::Plan plan_;
  std::vector<int64_t> out_ = std::vector<int64_t>(60);
  Call call_ = {.rows = 5};
};

TEST_F(Plans, ArgumentsAreWorkedOutForEachCall) {
  AddArguments(AddLaunch(plan_, "echo"), PointerTo(v1::SLOT_OUT), -7, FromRows(4, 10, 1),
               PitchOf(v1::SLOT_A), BatchStrideOf(v1::SLOT_B), Scalar(3));
  ASSERT_OK_AND_ASSIGN(const auto executable, Load());
  call_.operands[v1::SLOT_A].pitch = 48;
  call_.operands[v1::SLOT_B].batch_stride = int64_t{1} << 40;
  call_.scalars[3] = 9;
  ASSERT_OK(executable->Run(call_));
  EXPECT_THAT(std::span(out_).first(5), ElementsAre(-7, 21, 48, int64_t{1} << 40, 9));
  call_.rows = 4;
  ASSERT_OK(executable->Run(call_));
  EXPECT_EQ(out_[1], 11);
}

TEST_F(Plans, EachBlockOfTheGridRunsOnce) {
  v1::Launch& launch = AddCount();
  *launch.add_grid() = Constant(3);
  *launch.add_grid() = Constant(4);
  ASSERT_OK(LoadAndRun());
  EXPECT_THAT(out_, Each(1));
}

TEST_F(Plans, StepsRunInOrderAndReachTheWorkspace) {
  *plan_.mutable_workspace_bytes() = FromRows(1, 8, 8);
  v1::Memset& fill = *plan_.add_steps()->mutable_memset();
  *fill.mutable_target() = InWorkspace(8);
  *fill.mutable_bytes() = FromRows(1, 8);
  fill.set_value(0xFF);
  *AddCount().mutable_arguments(0)->mutable_pointer() = InWorkspace(16);
  alignas(kWorkspaceAlignment) std::array<int64_t, 5> workspace{};
  call_ = {.rows = 2, .workspace = workspace.data(), .workspace_bytes = sizeof(workspace)};
  ASSERT_OK(LoadAndRun());
  EXPECT_THAT(workspace, ElementsAre(0, -1, 0, 1, 0));
}

TEST_F(Plans, AnAlternateRunsItsOwnRowsIfItsNeedsAreMet) {
  AddCount();
  v1::Plan twice = plan_;
  *twice.add_steps() = plan_.steps(0);
  twice.mutable_needs()->mutable_rows()->set_least(4);
  twice.mutable_needs()->mutable_rows()->set_most(5);
  *plan_.add_alternates() = twice;
  const auto launches_for = [&](int64_t rows) {
    call_.rows = rows;
    out_[0] = 0;
    return LoadAndRun().ok() ? out_[0] : -1;
  };
  EXPECT_THAT((std::array{launches_for(3), launches_for(4), launches_for(5), launches_for(6)}),
              ElementsAre(1, 2, 2, 1));

  plan_.mutable_alternates(0)->mutable_needs()->add_cpu_features("from the future");
  EXPECT_EQ(launches_for(4), 1);
  *plan_.mutable_alternates(0)->add_alternates() = twice;
  EXPECT_EQ(Load().status().code(), kMalformed);
}

TEST_F(Plans, AStandInRunsOnlyForACallerThatAsksForIt) {
  AddCount();
  v1::Plan twice = plan_;
  *twice.add_steps() = plan_.steps(0);
  twice.mutable_needs()->mutable_rows()->set_most(5);
  twice.set_stand_in(true);
  *plan_.add_alternates() = twice;
  ASSERT_OK_AND_ASSIGN(const auto loaded, Load());
  call_.rows = 4;
  ASSERT_OK(loaded->Run(call_));
  EXPECT_EQ(out_[0], 1);
  ASSERT_OK(loaded->StandInFor(4)->Run(call_));
  EXPECT_EQ(out_[0], 3);
  EXPECT_EQ(loaded->StandInFor(6), nullptr);
}

TEST_F(Plans, AdaptingAPlanReachesItsAlternates) {
  AddCount().set_dependent(true);
  plan_.add_steps()->mutable_library()->set_choice(2);
  plan_.mutable_needs()->set_library_version(1);
  const v1::Plan copy = plan_;
  const v1::Plan& alternate = *plan_.add_alternates() = copy;
  v1::Device device;
  device.set_library_version(2);

  DropDependentLaunches(plan_);
  UseOwnLibrary(device, plan_);
  EXPECT_FALSE(alternate.steps(0).launch().dependent());
  EXPECT_EQ(alternate.steps(1).library().choice(), 0);
  EXPECT_EQ(alternate.needs().library_version(), 2);
}

TEST_F(Plans, NoRowsIsNoWork) {
  AddCount();
  call_.rows = 0;
  ASSERT_OK(LoadAndRun());
  EXPECT_THAT(out_, Each(0));
}

TEST_F(Plans, ManyThreadsLoadAndRunAtOnce) {
  AddCount();
  ASSERT_OK_AND_ASSIGN(const auto shared, Load());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::vector<int64_t> out(100);
      Call call = {.rows = 100};
      call.operands[v1::SLOT_OUT].data = out.data();
      ASSERT_OK(Load().value()->Run(call));
      for (int runs = 2; runs < 200; ++runs) {
        ASSERT_OK(shared->Run(call));
        ASSERT_EQ(std::count(out.begin(), out.end(), runs), 100);
      }
    });
  }
}

TEST_F(Plans, ACallThatDoesNotMeetTheNeedsRunsNothing) {
  AddCount();
  plan_.mutable_needs()->mutable_rows()->set_multiple(5);
  plan_.mutable_needs()->mutable_align()->set_a(16);
  *plan_.mutable_workspace_bytes() = Constant(256);
  ASSERT_OK_AND_ASSIGN(const auto executable, Load());
  alignas(kWorkspaceAlignment) std::array<char, 512> memory{};
  call_.workspace = memory.data();
  call_.workspace_bytes = 256;
  const auto refused = [&](const char* reason, const std::function<void(Call&)>& spoil) {
    Call call = call_;
    spoil(call);
    EXPECT_THAT(executable->Run(call), IsError(kUnmet, reason));
  };
  for (const int rows : {-5, 6, 105}) refused("rows", [&](Call& call) { call.rows = rows; });
  refused("not 2", [&](Call& call) { call.operands[v1::SLOT_A].data = &memory[2]; });
  refused("not 8", [](Call& call) { call.operands[v1::SLOT_A].pitch = 24; });
  refused("not 4", [](Call& call) { call.operands[v1::SLOT_A].batch_stride = 36; });
  refused("workspace", [](Call& call) { call.workspace = nullptr; });
  refused("workspace", [](Call& call) { call.workspace_bytes = 255; });
  refused("workspace", [&](Call& call) { call.workspace = &memory[64]; });
  EXPECT_THAT(out_, Each(0));
  EXPECT_OK(executable->Run(call_));
}

TEST_F(Plans, AMalformedLaunchIsRefused) {
  const auto refused = [&](const char* reason, const std::function<void(v1::Launch&)>& spoil) {
    plan_.clear_steps();
    spoil(AddCount());
    EXPECT_THAT(Load(), IsError(kMalformed, reason));
  };
  refused("binary 1 of 1", [](auto& launch) { launch.set_binary(1); });
  refused("binary -1", [](auto& launch) { launch.set_binary(-1); });
  refused("packed", [](auto& launch) { launch.set_packed(false); });
  refused("shared memory", [](auto& launch) { launch.set_shared_bytes(-1); });
  refused("block is 0", [](auto& launch) { launch.add_block(0); });
  refused("no known kind", [](auto& launch) { launch.add_arguments(); });
  refused("tensor map", [](auto& launch) { AddArgument(launch, v1::TensorMap()); });
  refused("no scalar 4", [](auto& launch) { AddArgument(launch, Scalar(4)); });
  refused("divisor", [](auto& launch) { AddArgument(launch, FromRows(-1)); });
  refused("offset", [](auto& launch) { AddArgument(launch, InWorkspace(-8)); });
  refused("no operand 99",
          [](auto& launch) { AddArgument(launch, View::Of(static_cast<v1::Slot>(99))); });
  refused("4 dimensions", [](auto& launch) {
    while (launch.grid_size() < 4) launch.add_grid();
  });
  refused("more than", [](auto& launch) {
    while (launch.arguments_size() < 1000) AddArgument(launch, 0);
  });
}

TEST_F(Plans, APlanNeedsStepsOfKnownKinds) {
  EXPECT_THAT(Load(), IsError(kMalformed, "no steps"));
  v1::Step& step = *plan_.add_steps();
  EXPECT_THAT(Load(), IsError(kMalformed, "no known kind"));
  step.mutable_library();
  EXPECT_THAT(Load(), IsError(kUnmet, "no vendor library"));
}

TEST_F(Plans, ALaunchMustFitTheDeviceAndTheBinary) {
  v1::Launch& launch = AddCount();
  *launch.mutable_grid(0) = Constant(int64_t{1} << 32);
  EXPECT_THAT(LoadAndRun(), IsError(kUnmet, "grid"));
  launch.set_entry("missing");
  EXPECT_THAT(Load(), IsError(kUnmet, "has no missing"));
  launch.set_shared_bytes(HostDriver().device().shared_bytes() + 1);
  EXPECT_THAT(Load(), IsError(StatusCode::kResourceExhausted, "scratch"));
}

TEST_F(Plans, ADamagedBinaryIsRefusedEvenAfterAGoodCopyWasLoaded) {
  AddCount();
  ASSERT_OK(Load());
  binary_.mutable_code()->back() ^= 1;
  EXPECT_THAT(Load(), IsError(StatusCode::kDataLoss, "does not match its hash"));
  binary_.set_code("not a shared object");
  binary_.set_hash(Sha256(binary_.code()));
  EXPECT_THAT(Load(), IsError(kMalformed, "is missing"));
  plan_.set_binaries(0, binary_.hash());
  EXPECT_EQ(Load().status().code(), kUnmet);
}

TEST_F(Plans, APlanThatNeedsMoreThanTheDeviceHasIsNotLoaded) {
  AddCount();
  const auto refused = [&](const char* reason, const std::function<void(v1::Needs&)>& raise) {
    plan_.clear_needs();
    raise(*plan_.mutable_needs());
    EXPECT_THAT(Load(), IsError(kUnmet, reason));
  };
  refused("feature level", [](auto& needs) { needs.set_feature_level(kFeatureLevel + 1); });
  refused("driver version 13000", [](auto& needs) { needs.set_driver_version(13000); });
  refused("vendor's library", [](auto& needs) { needs.set_library_version(1); });
  refused("avx9000", [](auto& needs) { needs.add_cpu_features("avx9000"); });
}

TEST(Formula, RoundsUpThenMultipliesAddsAndCaps) {
  const Formula formula = Formula::From(FromRows(8, 3, 2, 10)).value();
  EXPECT_EQ(formula.For({.rows = 8}), 5);
  EXPECT_EQ(formula.For({.rows = 9}), 8);
  EXPECT_EQ(formula.For({.rows = 17}), 10);
  EXPECT_EQ(Formula::From(FromRows(0, 0, 0, 0))->For({.rows = 17}), 17);
}

TEST(Formula, CountsTheRowsThatACallLacksOfAMultiple) {
  v1::Integer integer = RowsShortOf(24);
  EXPECT_EQ(Formula::From(integer)->For({.rows = 1}), 23);
  EXPECT_EQ(Formula::From(integer)->For({.rows = 48}), 0);
  integer.set_rows_factor(5);
  EXPECT_EQ(Formula::From(integer)->For({.rows = 9}), 3);
}

TEST(Needs, AProblemMustHaveTheRowsAndTheAlignment) {
  v1::Needs needs;
  needs.mutable_rows()->set_least(9);
  needs.mutable_rows()->set_most(16);
  needs.mutable_align()->set_b(8);
  const auto check = [&](const char* text) { return CheckNeeds(needs, {}, ProblemOf(text)); };
  EXPECT_OK(check("shape=9x8x8"));
  EXPECT_OK(check("shape=16x8x4"));
  EXPECT_THAT(check("shape=8x8x8"), IsError(kUnmet, "not for 8"));
  EXPECT_THAT(check("shape=17x8x8"), IsError(kUnmet, "not for 17"));
  EXPECT_THAT(check("shape=9x8x2"), IsError(kUnmet, "b aligned to 8 bytes, not 4"));
}

TEST(Devices, IdsComeBackAndOthersAreRefused) {
  for (const char* id : {"cpu", "cuda:3", "hip:0"}) EXPECT_EQ(DeviceId::Parse(id)->ToString(), id);
  EXPECT_EQ(DeviceId::Parse("cuda")->ToString(), "cuda:0");
  for (const char* id : {"", "gpu", "cpu:0", "cuda:", "cuda:-1", "cuda:1:2", "cuda:99999999999"}) {
    EXPECT_THAT(DeviceId::Parse(id), IsError(kMalformed, "is unknown")) << id;
  }
}

TEST(Devices, TheListAndTheDriverDescribeTheCpuAlike) {
  const v1::Device listed = ListDevices(v1::BACKEND_CPU).value().at(0);
  EXPECT_EQ(listed.SerializeAsString(), HostDriver().device().SerializeAsString());
  EXPECT_GE(listed.multiprocessors(), 1);
  EXPECT_GT(listed.memory_bytes(), listed.cache_bytes());
}

TEST(Devices, ACpuContextHoldsMemoryAndRunsAGraphEachTime) {
  ASSERT_OK_AND_ASSIGN(const auto context, OpenContext({v1::BACKEND_CPU}));
  ASSERT_OK_AND_ASSIGN(const DeviceMemory memory, context->Allocate(sizeof(int)));
  int runs = 0;
  ASSERT_OK_AND_ASSIGN(const auto graph, context->Record([&] {
    ++runs;
    return context->Upload(memory.get(), &runs, sizeof(runs));
  }));
  ASSERT_OK(graph->Launch());
  ASSERT_OK(graph->Time());
  int stored = 0;
  ASSERT_OK(context->Download(&stored, memory.get(), sizeof(stored)));
  EXPECT_EQ(stored, 2);
  EXPECT_EQ(context->Allocate(int64_t{1} << 60).status().code(), StatusCode::kResourceExhausted);
}

}  // namespace
}  // namespace gemmtune
