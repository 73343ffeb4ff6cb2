// A real server whose database is lost, or that is told to stop.

#include <future>

#include "tests/server/service/plain_client.h"
#include "tests/support/compilers.h"
#include "tests/support/matchers.h"
#include "tests/support/postgres.h"
#include "tests/support/requests.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;
using testing::Not;

bool Becomes(const TestServer& server, const std::string& health) {
  return Eventually([&] {
    return HealthOf(server.address()) == health &&
           HealthOf(server.address(), "gemmtune.v1.Tuner") == health;
  });
}

TEST(Health, FollowsADatabaseThatIsDownOrHangsWhileKnownLookupsAreAnswered) {
  TestPostgres postgres;
  const TestServer server(postgres.url());
  const auto connection = ConnectTo(server);
  const v1::LookupRequest known = LookupOf(RecordOf("shape=8x8x8"));
  const v1::LookupRequest unknown = LookupOf(RecordOf("shape=8x16x8"));
  ASSERT_OK(connection->Import(SnapshotOf({RecordOf("shape=8x8x8")})));
  ASSERT_OK(connection->Lookup(known));

  using Step = void (TestPostgres::*)();
  for (const auto& [lose, restore] :
       {std::pair<Step, Step>(&TestPostgres::Crash, &TestPostgres::Start),
        {&TestPostgres::Freeze, &TestPostgres::Thaw}}) {
    (postgres.*lose)();
    EXPECT_OK(connection->Lookup(known));  // Before the server has noticed.
    EXPECT_TRUE(Becomes(server, "NOT_SERVING"));
    EXPECT_OK(connection->Lookup(known));
    for (const Status& status :
         {connection->Lookup(unknown).status(), connection->LookupSeries(known).status(),
          connection->ListWinners({}).status(),
          connection->Tune(QuickTuning("shape=1x64x64")).status()}) {
      EXPECT_THAT(status, IsError(StatusCode::kAborted, ""));
    }
    (postgres.*restore)();
    EXPECT_TRUE(Becomes(server, "SERVING"));
    EXPECT_THAT(connection->Lookup(unknown), IsError(StatusCode::kNotFound, ""));
  }
}

TEST(Health, FailsOnceTheStoresFileIsGone) {
  const TestServer server;
  EXPECT_EQ(HealthOf(server.address()), "SERVING");
  std::filesystem::remove(server.db());
  EXPECT_TRUE(Becomes(server, "NOT_SERVING"));
}

TEST(Passwords, OfAMistypedUrlAreNotShown) {
  for (const char* db : {"postgresql:/me:sesame@127.0.0.1/x", "host=127.0.0.1 password=sesame"}) {
    const Outcome outcome = RunCli({"serve", "--listen", "127.0.0.1:0", "--db", db});
    EXPECT_EQ(outcome.exit.code, 2);
    EXPECT_THAT(outcome.err, HasSubstr("must start with postgresql://"));
    EXPECT_THAT(outcome.err, testing::Not(HasSubstr("sesame")));
  }
}

TEST(Passwords, AreInNoLogAndNoCommandLine) {
  const TestPostgres postgres;
  TestServer server(postgres.url(), {"SPDLOG_LEVEL=debug"});
  v1::SubmitJobRequest job;
  *job.mutable_device()->mutable_like() = Card();  // Nobody has one, so its watcher keeps running.
  *job.add_problems()->mutable_problem() = ProblemOf("shape=8x8x8");
  ASSERT_OK(ConnectTo(server)->SubmitJob(job));
  const Program watcher(Cli({"jobs", "1", "--watch", "--db", postgres.url()}));
  ASSERT_TRUE(Eventually([&] { return !watcher.err().empty(); }));

  std::string seen;
  for (const pid_t pid : DescendantsOf(getpid())) {
    seen += ReadFile(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  }
  EXPECT_THAT(seen, testing::AllOf(HasSubstr("--private"), HasSubstr("--watch"), HasSubstr("***")));
  EXPECT_THAT(seen + watcher.err() + server.Stop().err, Not(HasSubstr(TestPostgres::kPassword)));
}

// A server whose compiler waits until it is released.
class Draining : public testing::Test {
 protected:
  void Serve(const char* seconds) {
    server_.emplace(Path(), std::vector{compiler_.path_entry()}, CommandLine{"--drain", seconds});
    connection_ = ConnectTo(*server_);
  }

  void StartSweep() {
    sweep_ =
        std::async(std::launch::async, [this] { return connection_->Tune(request_).status(); });
    AwaitCompiler();
  }

  void AwaitCompiler() const {
    EXPECT_TRUE(Eventually([&] { return compiler_.is_hanging(); }, std::chrono::minutes(10)));
  }

  void Terminate() {
    kill(server_->program().pid(), SIGTERM);
    EXPECT_TRUE(Becomes(*server_, "NOT_SERVING"));
  }

  void Release() const { ASSERT_OK(WriteFile(signals_.path() / "go", "")); }

  const TemporaryDirectory signals_ = Scratch();
  const WrappedCompiler compiler_{fmt::format(
      R"([ "$1" = --version ] || {{ : > "$HERE/busy"; until [ -e {}/go ]; do sleep 0.05; done; }})",
      signals_.path().string())};
  const v1::TuneRequest request_ = QuickTuning("shape=1x64x64");
  std::unique_ptr<Connection> connection_;
  std::future<Status> sweep_;
  std::optional<TestServer> server_;
};

TEST_F(Draining, FinishesTheSweepInHandAndAnswersLookupsButTunesNoMore) {
  Serve("600");
  StartSweep();
  Terminate();
  EXPECT_THAT(ConnectTo(*server_)->Tune(QuickTuning("shape=1x128x64")),
              IsError(StatusCode::kUnavailable, "shutting down"));
  EXPECT_THAT(connection_->Lookup(LookupOf(request_)), IsError(StatusCode::kNotFound, ""));
  Release();
  EXPECT_OK(sweep_.get());
  EXPECT_TRUE(server_->program().Wait().exit.ok());
}

TEST_F(Draining, FinishesTheTaskInHandAndLeavesTheRestQueued) {
  Serve("600");
  v1::SubmitJobRequest job;
  *job.mutable_device() = request_.device();
  *job.mutable_scope() = request_.scope();
  for (const char* problem : {"shape=1x64x64", "shape=1x128x64"}) {
    *job.add_problems()->mutable_problem() = ProblemOf(problem);
  }
  ASSERT_OK(connection_->SubmitJob(job));
  AwaitCompiler();
  Terminate();
  Release();
  EXPECT_TRUE(server_->program().Wait().exit.ok());
  const v1::Job left = Connection::Open({.db = server_->db()}).value()->GetJob({}).value();
  EXPECT_EQ(left.tasks().tuned(), 1);
  EXPECT_EQ(left.tasks().queued(), 1);
}

TEST_F(Draining, EndsAtASecondSignal) {
  Serve("86400");
  StartSweep();
  Terminate();
  EXPECT_TRUE(server_->Stop(SIGTERM).exit.ok());
  EXPECT_THAT(sweep_.get(), IsError(StatusCode::kUnavailable, ""));
}

TEST_F(Draining, IsSkippedOnSigint) {
  Serve("86400");
  StartSweep();
  EXPECT_TRUE(server_->Stop(SIGINT).exit.ok());
  EXPECT_THAT(sweep_.get(), IsError(StatusCode::kUnavailable, ""));
}

}  // namespace
}  // namespace gemmtune
