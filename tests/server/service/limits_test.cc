// What a real server says past each of its limits.

#include <atomic>
#include <thread>

#include "tests/support/compilers.h"
#include "tests/support/matchers.h"
#include "tests/support/requests.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

auto IsRefusedFor(const std::string& words) { return IsError(StatusCode::kInvalidArgument, words); }

v1::CompileRequest CompilingOf(const v1::TuneRequest& tuning) {
  v1::CompileRequest request;
  request.set_arch("cpu");
  *request.mutable_problem() = tuning.problem();
  *request.mutable_scope() = tuning.scope();
  if (tuning.has_kernel()) *request.mutable_kernel() = tuning.kernel();
  return request;
}

v1::TuneRequest TuningOfKernel(const std::string& source) {
  v1::TuneRequest request;
  *request.mutable_problem() = ProblemOf("shape=8x8x8 dtype=f32");
  request.mutable_device()->set_id("cpu");
  v1::UserKernel& kernel = *request.mutable_kernel();
  kernel.set_name("mine");
  kernel.mutable_problem()->set_op(request.problem().op());
  kernel.mutable_problem()->set_dtype(request.problem().dtype());
  kernel.set_backend(v1::BACKEND_CPU);
  kernel.set_file_name("mine.cc");
  kernel.set_entry("mine");
  kernel.add_args("out");
  kernel.set_source(source);
  return request;
}

v1::SubmitJobRequest JobOf(int problems) {
  v1::SubmitJobRequest request;
  *request.mutable_device()->mutable_like() = Card();  // Nobody has one, so the job stays queued.
  for (int i = 0; i < problems; ++i) {
    *request.add_problems()->mutable_problem() = ProblemOf(fmt::format("shape={}x8x8", i + 1));
  }
  return request;
}

TEST(Limits, AMessageOrAQuestionThatIsTooLargeIsRefused) {
  const TestServer server({}, {}, {"--max-message-mib", "2"});
  const auto connection = ConnectTo(server);
  v1::Snapshot snapshot;
  *snapshot.add_binaries() = BinaryOf(std::string(2 * kMiB, 'x'));
  EXPECT_THAT(connection->Import(snapshot), IsError(StatusCode::kResourceExhausted, "larger"));

  v1::LookupRequest request = LookupOf(RecordOf("shape=8x8x8"));
  request.mutable_device()->mutable_like()->set_name(std::string(2 * kMiB, 'x'));
  EXPECT_THAT(connection->Lookup(request), IsError(StatusCode::kResourceExhausted, "larger"));
  request.mutable_device()->mutable_like()->set_name(std::string(16 * kKiB, 'x'));
  EXPECT_THAT(connection->Lookup(request), IsRefusedFor("at most 16384"));
  EXPECT_EQ(connection->ListMisses({}).value().misses_size(), 0);
}

TEST(Limits, AScopeOrADeviceTooLargeForAKeyIsRefused) {
  const TestServer server;
  const auto connection = ConnectTo(server);
  v1::SubmitJobRequest job = JobOf(1);
  v1::Restriction& restriction = *job.mutable_scope()->add_restrictions();
  restriction.set_name("block_m");
  for (int value = 1; value <= 1000; ++value) restriction.add_values(value);
  EXPECT_THAT(connection->SubmitJob(job), IsRefusedFor("at most 512"));

  for (const std::string& name : {std::string(300, 'x'), std::string("a\0b", 3)}) {
    v1::LookupRequest lookup = LookupOf(RecordOf("shape=8x8x8"));
    lookup.mutable_device()->mutable_like()->set_name(name);
    EXPECT_THAT(connection->Lookup(lookup), IsRefusedFor("at most 256 bytes"));
  }
  EXPECT_EQ(connection->ListMisses({}).value().misses_size(), 0);
}

TEST(Limits, AKernelWithTooMuchSourceOrTooManyCandidatesIsRefused) {
  const TestServer server({}, {}, {"--allow-kernels", "--max-source-kib", "1"});
  const auto connection = ConnectTo(server);
  const v1::TuneRequest too_long = TuningOfKernel(std::string(kKiB + 1, ' '));
  EXPECT_THAT(connection->Tune(too_long), IsRefusedFor("--max-source-kib is 1"));
  EXPECT_THAT(connection->Compile(CompilingOf(too_long)), IsRefusedFor("--max-source-kib is 1"));

  v1::TuneRequest vast = TuningOfKernel(std::string(kKiB, ' '));
  for (int i = 0; i < 14; ++i) {
    v1::Parameter& parameter = *vast.mutable_kernel()->add_params();
    parameter.set_name(fmt::format("SWITCH_{}", i));
    for (const int value : {0, 1}) parameter.add_values(value);
  }
  EXPECT_THAT(connection->Tune(vast), IsRefusedFor("candidates"));
  EXPECT_THAT(connection->Compile(CompilingOf(vast)), IsRefusedFor("candidates"));
}

TEST(Limits, AJobWithTooManyProblemsIsRefusedWhole) {
  const TestServer server({}, {}, {"--max-job-problems", "3"});
  const auto connection = ConnectTo(server);
  EXPECT_THAT(connection->SubmitJob(JobOf(4)), IsRefusedFor("--max-job-problems is 3"));
  EXPECT_EQ(connection->ListJobs({}).value().jobs_size(), 0);
  EXPECT_OK(connection->SubmitJob(JobOf(3)));
}

TEST(Limits, NoTrialGetsMoreTimeThanTheServerAllows) {
  const TestServer server({}, {}, {"--allow-kernels", "--max-trial-timeout", "0.25"});
  const auto connection = ConnectTo(server);
  v1::TuneRequest endless =
      TuningOfKernel("extern \"C\" void mine(volatile float* out) { for (;;) *out = 0; }");
  EXPECT_THAT(connection->Tune(endless), IsError(StatusCode::kFailedPrecondition, "0.25"));

  endless.mutable_effort()->set_trial_timeout_seconds(1);
  EXPECT_THAT(connection->Tune(endless), IsRefusedFor("--max-trial-timeout is 0.25"));
  v1::SubmitJobRequest job = JobOf(1);
  *job.mutable_effort() = endless.effort();
  EXPECT_THAT(connection->SubmitJob(job), IsRefusedFor("--max-trial-timeout is 0.25"));
}

TEST(Limits, ACompilerThatTakesTooLongOrTooMuchMemoryCostsItsCandidate) {
  const v1::CompileRequest request = CompilingOf(QuickTuning("shape=1x64x64"));
  const auto reasons = [&](const TestServer& server, v1::TrialStatus status) {
    const v1::CompileResult result = ConnectTo(server)->Compile(request).value();
    std::string text;
    for (const v1::Trial& trial : result.trials()) {
      if (trial.status() == status) text += trial.reason();
    }
    return text;
  };
  const WrappedCompiler hanging = WrappedCompiler::Hanging();
  EXPECT_THAT(reasons(TestServer({}, {hanging.path_entry()}, {"--compile-timeout", "0.25"}),
                      v1::TRIAL_STATUS_COMPILE_FAILED),
              testing::HasSubstr("0.25"));
  const WrappedCompiler greedy(
      R"([ "$1" = --version ] || dd if=/dev/null of=/dev/null bs=2G || exit)");
  EXPECT_THAT(reasons(TestServer({}, {greedy.path_entry()}, {"--compile-memory-mib", "100"}),
                      v1::TRIAL_STATUS_OVER_LIMIT),
              testing::HasSubstr("its limit is 100 MiB"));
}

TEST(Limits, AFullQueueRefusesMoreAndLookupsGoOn) {
  constexpr int kRoom = 40;  // More than gRPC keeps threads ready for.
  const WrappedCompiler hanging = WrappedCompiler::Hanging();
  const TestServer server({}, {hanging.path_entry()}, {"--max-queued", std::to_string(kRoom)});
  const auto connection = ConnectTo(server);
  const v1::Winner stored = RecordOf("shape=8x8x8");
  ASSERT_OK(connection->Import(SnapshotOf({stored})));
  ASSERT_OK(connection->SubmitJob(JobOf(1)));

  // One more of each kind than there is room for, so the only two to return are those refused.
  const std::stop_source stop;
  const CallLimits until_stopped = {.stop = stop.get_token()};
  std::atomic<int> refused = 0;
  const auto count = [&](const Status& status) {
    if (absl::IsCancelled(status)) return;
    EXPECT_THAT(status, IsError(StatusCode::kResourceExhausted, "--max-queued"));
    ++refused;
  };
  std::vector<std::jthread> callers;
  for (int i = 0; i <= kRoom; ++i) {
    callers.emplace_back([&, request = QuickTuning(fmt::format("shape=1x{}x64", 64 * (i + 1)))] {
      count(connection->Tune(request, until_stopped).status());
    });
    callers.emplace_back([&] { count(connection->WatchJob({}, until_stopped).status()); });
  }
  EXPECT_TRUE(Eventually([&] { return refused == 2; }));
  EXPECT_THAT(connection->Compile({}), IsError(StatusCode::kResourceExhausted, "--max-queued"));

  for (int i = 0; i < 20; ++i) {
    EXPECT_OK(connection->Lookup(LookupOf(stored)));
    EXPECT_OK(connection->LookupSeries(LookupOf(stored)));
    EXPECT_OK(connection->GetBinary(RecordedBinary().hash()));
  }
  EXPECT_EQ(refused, 2);

  stop.request_stop();
  callers.clear();
  EXPECT_TRUE(Eventually([&] { return absl::IsInvalidArgument(connection->Tune({}).status()); }));
}

}  // namespace
}  // namespace gemmtune
