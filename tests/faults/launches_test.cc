// What repeated launches read and write, on GEMMTUNE_TEST_BACKEND.
#include <set>

#include "kernels_src/families.h"
#include "server/measure/timer.h"
#include "tests/support/arguments.h"
#include "tests/support/device_test.h"

namespace gemmtune {
namespace {

using Launches = DeviceTest;

// No family of the CPU splits K among blocks.
TEST_F(Launches, GiveTheSameBitsAHundredTimesWithKSplitFourWays) {
  v1::TuneRequest request = Request("shape=64x64x4096", device().id());
  if (!kOnCpu) {
    v1::Restriction& split = *request.mutable_scope()->add_restrictions();
    split.set_name("split_k");
    split.add_values(4);
  }
  request.mutable_effort()->set_budget_seconds(3);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, Tune(*Start(BuiltInFamilies()), request));
  ASSERT_OK_AND_ASSIGN(const auto winner, Load(result.winner().plan()));
  MeasureContext measure = MeasureContextFor(request.problem());
  ASSERT_OK_AND_ASSIGN(const auto test_case,
                       TestCase::Make(measure, request.problem(), Packing::kContiguous, 0));
  Call call = test_case->MakeCall();
  ASSERT_OK(measure.Equip(call, *winner));

  const Buffer& out = call.operands[v1::SLOT_OUT];
  std::set<std::string> results;
  for (int launch = 0; launch < 100; ++launch) {
    ASSERT_OK(winner->Run(call));
    std::string bits(call.rows * out.pitch, 0);
    ASSERT_OK(context_->Download(bits.data(), out.data, std::ssize(bits)));
    results.insert(bits);
  }
  EXPECT_EQ(results.size(), 1);
  EXPECT_EQ(test_case->Check(*winner, {.launches = 100}).value().fault, "");
}

TEST_F(Launches, AreTimedOnWeightsThatHaveLeftTheCacheAndOneResult) {
  struct Trace {
    int64_t launches = 0;
    std::array<int64_t, 4096> weights{};
    std::array<int64_t, 4096> results{};
  } trace;
  ASSERT_OK_AND_ASSIGN(const DeviceMemory notes, context_->Allocate(sizeof(trace)));
  ASSERT_OK(context_->Upload(notes.get(), &trace, sizeof(trace)));
  const std::string entry = kOnCpu ? "void spy(const Arguments* p) { const Arguments a = *p;"
                                   : "__global__ void spy(Arguments a) {";
  ASSERT_OK_AND_ASSIGN(const v1::Binary spy,
                       Compile({"spy.cu",
                                "struct Arguments { long long weights, result, *trace; };\n"
                                "extern \"C\" " +
                                    entry +
                                    " a.trace[++a.trace[0]] = a.weights;"
                                    " a.trace[4096 + a.trace[0]] = a.result; }"}));
  v1::Plan plan;
  plan.add_binaries(spy.hash());
  plan.mutable_needs()->mutable_rows()->set_least(16);
  plan.mutable_needs()->mutable_rows()->set_most(16);
  AddArguments(AddLaunch(plan, "spy"), PointerTo(v1::SLOT_B), PointerTo(v1::SLOT_OUT),
               reinterpret_cast<int64_t>(notes.get()));
  ASSERT_OK_AND_ASSIGN(const auto executable, Executable::Load(driver(), plan, {&spy, 1}));

  const v1::Problem problem = ProblemOf("shape=16x4096x4096");
  MeasureContext measure = MeasureContextFor(problem);
  ASSERT_OK_AND_ASSIGN(const auto test_case,
                       TestCase::Make(measure, problem, Packing::kContiguous, 0));
  ASSERT_OK_AND_ASSIGN(const auto timer, Timer::Make(measure, *test_case));
  // What such a product takes, in microseconds.
  const double known = kOnCpu ? 3000 : 15;
  for (int sample = 0; sample < (kOnCpu ? 40 : 3); ++sample)
    ASSERT_OK(timer->Sample(*executable, known));
  ASSERT_OK(context_->Download(&trace, notes.get(), sizeof(trace)));

  constexpr int64_t kWeightBytes = 32 * kMiB;
  ASSERT_GE(trace.launches, 80);
  std::map<int64_t, int64_t> last_use;
  for (int64_t launch = 0; launch < trace.launches; ++launch) {
    if (const auto last = last_use.find(trace.weights[launch]); last != last_use.end()) {
      ASSERT_GT((launch - last->second) * kWeightBytes, 2 * device().cache_bytes()) << launch;
    }
    last_use[trace.weights[launch]] = launch;
    ASSERT_EQ(trace.results[launch], trace.results[0]) << launch;
  }
}

}  // namespace
}  // namespace gemmtune
