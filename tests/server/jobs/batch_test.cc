// Jobs through the command line and real servers.

#include <map>

#include "db/queue.h"
#include "tests/server/jobs/fixture.h"
#include "tests/support/compilers.h"
#include "tests/support/postgres.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using testing::SizeIs;

class Batch : public BatchTest {
 protected:
  v1::TaskCounts Counts() { return queue_.Get(0).value_or(v1::Job()).tasks(); }

  // When each winner was tuned, by its K.
  std::map<int64_t, int64_t> Winners() {
    std::map<int64_t, int64_t> times;
    const Page<v1::Winner> page = store_->ListWinners(0, 100).value();
    for (const v1::Winner& winner : page.items)
      times[winner.problem().shape(2)] = winner.tuned_at_ms();
    return times;
  }

  void ExpectError(const std::string& line, int code, const std::string& text) const {
    const Outcome outcome = Run(line);
    EXPECT_EQ(outcome.exit.code, code) << line;
    EXPECT_THAT(outcome.err, HasSubstr(text)) << line;
  }

  const std::unique_ptr<Store> store_ = Store::Open(db_).value();
  Queue queue_{*store_};
};

// With --force, only the queue keeps a problem from being tuned again.
TEST_F(Batch, GoesOnAfterTheCommandAndItsServerAreKilled) {
  const std::string batch = Workload(10) + " --device cpu --force";
  Program first(Command(batch));
  ASSERT_TRUE(Eventually([&] { return Counts().tuned() >= 3; }));
  const std::vector<pid_t> family = DescendantsOf(first.pid());
  kill(first.pid(), SIGSTOP);
  kill(family.at(0), SIGKILL);
  first.Stop(SIGKILL);
  ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(family, IsRunning); }));
  const auto before = Winners();
  ASSERT_LT(before.size(), 10);
  EXPECT_EQ(Counts().tuned(), before.size());

  const Outcome second = Run(batch);
  EXPECT_THAT(second.err, HasSubstr("resuming job 1 (shapes.csv): 10 problems"));
  EXPECT_THAT(second.out, ContainsRegex("job 1 is done after .*: 10 tuned\n"));
  EXPECT_THAT(Winners(), AllOf(SizeIs(10), IsSupersetOf(before)));
}

TEST_F(Batch, WaitsForAServerThatIsKilledAndRestarted) {
  TestServer server(db_);
  Program batch(
      Command(Workload(10) + " --device cpu --force --json --server " + server.address()));
  ASSERT_TRUE(Eventually([&] { return Counts().tuned() >= 3; }));
  server.Kill();
  const auto before = Winners();
  server.Restart();
  const Outcome outcome = batch.Wait();
  EXPECT_TRUE(outcome.exit.ok()) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("JOB_STATE_DONE"));
  const auto tasks = Parsed<v1::ListTasksResponse>(outcome.out).tasks();
  ASSERT_THAT(tasks, SizeIs(10));
  for (const v1::Task& task : tasks) {
    EXPECT_EQ(task.state(), v1::TASK_STATE_TUNED);
    EXPECT_TRUE(task.winner().time_us() > 0 && !task.winner().has_plan());
  }
  EXPECT_THAT(Winners(), IsSupersetOf(before));
}

TEST_F(Batch, IsDetachedCancelledRetriedAndWorkedOffByAServerThatThenExits) {
  EXPECT_EQ(Output("jobs"), "the store has no jobs\n");
  EXPECT_EQ(Output(Workload(2) + " --device cpu --detach"), "1\n");
  EXPECT_THAT(Output("jobs"), ContainsRegex("1 +shapes.csv .* queued +2 queued"));
  EXPECT_THAT(Output("jobs 1 --cancel"), HasSubstr("2 cancelled"));
  ExpectError("jobs --watch", 1, "no winner for 2 of 2");
  EXPECT_THAT(Output("jobs 1 --retry"), HasSubstr("2 queued"));
  Output("serve --listen 127.0.0.1:0 --exit-when-empty");
  EXPECT_THAT(Output("jobs 1"), ContainsRegex("gemm 1x8x17 bf16 +1 +tuned"));
  EXPECT_EQ(Parsed<v1::ListJobsResponse>(Output("jobs --json")).jobs(0).tasks().tuned(), 2);

  // No winner needs the checking kernels.
  EXPECT_THAT(Output("prune"), HasSubstr("dropped 0 trials and 2 binaries"));
  const WrappedCompiler newer = WrappedCompiler::OfVersion("99");
  const auto with_newer = [&](const std::string& line) {
    return Program(Command(line), {newer.path_entry()}).Wait().out;
  };
  EXPECT_GT(Parsed<v1::PruneResponse>(with_newer("prune --json")).trials(), 0);
  EXPECT_THAT(with_newer("batch --stale --device cpu"), HasSubstr("2 tuned"));
}

TEST_F(Batch, SaysWhatIsWrong) {
  ExpectError("batch", 2, "FILE, or --stale");
  ExpectError("batch @/absent.csv", 2, "absent.csv");
  ExpectError(Workload(1) + " --set blok_m=1", 2, "blok_m");
  ExpectError(Workload(1) + " --target h100 --device cpu", 2, "excludes");
  ExpectError(Workload(1) + " --target nonesuch", 2, "fits none");
  ExpectError("batch --stale --no-library", 2, "scopes from them");
  ExpectError("jobs 7", 1, "no job 7");
  ExpectError("jobs 0 --cancel", 2, "not a job's id");
  ExpectError("jobs --cancel", 2, "requires");
  ASSERT_OK(WriteFile(directory_.path() / "huge.csv", "M,N,K\n1000000,1000000,64\n"));
  const Outcome huge = Run("batch @/huge.csv");
  EXPECT_EQ(huge.exit.code, 1);
  EXPECT_THAT(huge.out, ContainsRegex("1000000x1000000x64 .* failed .*TiB"));
}

TEST_F(Batch, TargetsAKindOfDeviceThatIsElsewhere) {
  ASSERT_OK(
      store_->Merge(SnapshotOf({RecordOf("shape=16x64x64"), RecordOf("shape=16x64x64", Card(114)),
                                RecordOf("shape=1x8x8")})));
  const auto found = [&](const std::string& flags) {
    const std::string json = Output("lookup --json --shape 16x64x64" + flags);
    return Parsed<v1::LookupResponse>(json).winner().device().multiprocessors();
  };
  EXPECT_EQ(found(" --target sm_90/114"), 114);
  ExpectError("lookup --shape 16x64x64 --target card", 2, "sm_90/114/Test card");
  EXPECT_THAT(Output("export @/some --target 132"), HasSubstr("2 winners"));
  Workload(1);
  EXPECT_EQ(Output("batch @/shapes.csv --detach --target 132"), "1\n");
  Output("serve --listen 127.0.0.1:0 --exit-when-empty");
  EXPECT_EQ(Counts().queued(), 1);

  // A host's own GPU would be the default.
  if (Parsed<v1::ListDevicesResponse>(Output("devices --json")).devices_size() > 1) return;
  ExpectError("lookup --shape 16x64x64", 3, "not been tuned");
  ASSERT_OK(queue_.Offer(std::vector{Card(114)}, 1h));
  EXPECT_EQ(found(""), 114);
  ASSERT_OK(queue_.Offer(std::vector{Card(132)}, 1h));
  ExpectError("lookup --shape 16x64x64", 2, "name one with --target");
}

TEST_F(Batch, OutlastsARestartOfPostgres) {
  TestPostgres postgres;
  db_ = postgres.url();
  TestServer server(db_);
  Program batch(Command(Workload(8) + " --device cpu --force --server " + server.address()));
  ASSERT_TRUE(
      Eventually([&] { return postgres.Run("SELECT count(*) >= 2 FROM winners") == "t\n"; }));
  postgres.Crash();
  EXPECT_TRUE(
      Eventually([&] { return server.program().err().find(" fails: ") != std::string::npos; }));
  ExpectError("jobs --server " + server.address(), 1, "cannot reach the database");
  postgres.Start();
  EXPECT_THAT(batch.Wait().out, HasSubstr(": 8 tuned\n"));
  EXPECT_THAT(server.Stop().err,
              AllOf(HasSubstr("postgresql://tester@"), Not(HasSubstr(TestPostgres::kPassword))));
}

}  // namespace
}  // namespace gemmtune
