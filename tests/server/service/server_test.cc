// Sweeps on the CPU through real servers, and how those servers end.

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <set>

#include "client/rpc/connection.h"
#include "tests/support/compilers.h"
#include "tests/support/matchers.h"
#include "tests/support/requests.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

v1::TuneRequest Tuning(std::string_view problem = "shape=1x64x64") {
  v1::TuneRequest request;
  *request.mutable_problem() = ProblemOf(problem);
  request.mutable_device()->set_id("cpu");
  // Few binaries have it, which keeps a sweep short.
  v1::Restriction& restriction = *request.mutable_scope()->add_restrictions();
  restriction.set_name("micro_m");
  restriction.add_values(1);
  return request;
}

// Has each server tune the one problem at once, over a connection of its own.
void ExpectOneSweep(const std::vector<const TestServer*>& servers) {
  std::vector<std::future<StatusOr<v1::TuneResult>>> calls;
  calls.reserve(servers.size());
  for (const TestServer* server : servers) {
    calls.push_back(
        std::async(std::launch::async, [=] { return ConnectTo(*server)->Tune(Tuning()); }));
  }
  std::set<int64_t> sweeps;
  for (auto& call : calls) {
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, call.get());
    sweeps.insert(result.winner().tuned_at_ms());
  }
  EXPECT_EQ(sweeps.size(), 1U);
}

bool AllEnd(const std::vector<pid_t>& processes) {
  return Eventually([&] { return std::ranges::none_of(processes, IsRunning); });
}

TEST(Server, TunesOnceAndKeepsTheWinnerThroughACrash) {
  TestServer server;
  const auto connection = ConnectTo(server);
  int events = 0;
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult first,
                       connection->Tune(Tuning(), {}, [&](const v1::Progress&) { ++events; }));
  EXPECT_FALSE(first.cached());
  EXPECT_GT(events, 0);

  server.Restart();
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult second, connection->Tune(Tuning()));
  EXPECT_TRUE(second.cached());
  EXPECT_EQ(second.winner().time_us(), first.winner().time_us());
  EXPECT_EQ(second.trials_size(), first.trials_size());
  ASSERT_OK_AND_ASSIGN(const v1::LookupResponse found, connection->Lookup(LookupOf(Tuning())));
  EXPECT_EQ(found.match(), v1::MATCH_EXACT);
  EXPECT_FALSE(found.winner().stale());
  EXPECT_OK(connection->GetBinary(found.winner().plan().binaries(0)));
}

TEST(Server, TunesAtALowerPriorityThanItServes) {
  TestServer server;
  const pid_t pid = server.program().pid();
  const int niceness = getpriority(PRIO_PROCESS, pid);
  std::set<std::pair<int, int>> seen;  // Policies and nicenesses.
  const auto look = [&](const v1::Progress&) {
    for (const pid_t child : DescendantsOf(pid)) {
      seen.emplace(sched_getscheduler(child), getpriority(PRIO_PROCESS, child));
    }
  };
  ASSERT_OK(ConnectTo(server)->Tune(Tuning(), {}, look));
  EXPECT_THAT(seen, testing::Contains(testing::Pair(SCHED_BATCH, std::min(niceness + 10, 19))));
  EXPECT_EQ(sched_getscheduler(pid), sched_getscheduler(0));
}

TEST(Server, EightIdenticalColdRequestsShareOneSweep) {
  const TestServer server;
  ExpectOneSweep(std::vector(8, &server));
}

TEST(Server, TwoOnOneStoreShareOneSweep) {
  const TestServer first;
  const TestServer second(first.db());
  ExpectOneSweep({&first, &second});
}

TEST(Server, AfterAnUpgradeServesTheWinnerAsStaleUntilItIsTunedAgain) {
  const TestServer before;
  ASSERT_OK(ConnectTo(before)->Tune(Tuning()));

  const WrappedCompiler compiler = WrappedCompiler::OfVersion("99.0");
  const TestServer after(before.db(), {compiler.path_entry()});
  const auto connection = ConnectTo(after);
  EXPECT_TRUE(connection->Lookup(LookupOf(Tuning())).value().winner().stale());
  EXPECT_TRUE(connection->LookupSeries(LookupOf(Tuning())).value().winners(0).stale());
  EXPECT_TRUE(connection->ListWinners({}).value().winners(0).stale());

  ASSERT_OK_AND_ASSIGN(const v1::TuneResult again, connection->Tune(Tuning()));
  EXPECT_FALSE(again.cached());
  EXPECT_EQ(again.winner().compiler(), "99.0");
  EXPECT_FALSE(connection->Lookup(LookupOf(Tuning())).value().winner().stale());
}

TEST(Server, GoesOnTuningAfterItsProgramIsReplaced) {
  const TemporaryDirectory prefix = Scratch();
  const Path bin = prefix.path() / "bin";
  const auto install = [&] {
    std::filesystem::remove_all(bin);
    std::filesystem::create_directory(bin);
    for (const char* name : {"gemmtune-server", "gemmtune-worker"}) {
      std::filesystem::copy_file(InstallPrefix() / "bin" / name, bin / name);
    }
  };
  install();
  const std::string address = fmt::format("unix:{}/socket", prefix.path().string());
  Program server({bin / "gemmtune-server", "--listen", address, "--db", prefix.path() / "db"});
  ASSERT_TRUE(Eventually([&] { return server.out().ends_with('\n'); })) << server.err();

  install();
  ASSERT_OK_AND_ASSIGN(const auto connection, Connection::Open({.server = address}));
  EXPECT_OK(connection->Tune(Tuning()));
}

TEST(Server, GivesEachBadSweepItsStatus) {
  const TestServer server;
  const auto connection = ConnectTo(server);
  const auto tune = [&](const v1::TuneRequest& request) {
    return connection->Tune(request).status();
  };
  v1::TuneRequest request = Tuning();
  request.mutable_problem()->set_shape(0, 0);
  EXPECT_THAT(tune(request), IsError(StatusCode::kInvalidArgument, "M is 0"));
  request = Tuning();
  request.mutable_scope()->mutable_restrictions(0)->set_name("colour");
  EXPECT_THAT(tune(request), IsError(StatusCode::kInvalidArgument, "colour"));
  request = Tuning();
  request.mutable_device()->set_id("cuda:99");
  EXPECT_THAT(tune(request), IsError(StatusCode::kFailedPrecondition, "cuda:99"));
  EXPECT_THAT(tune(Tuning("shape=4000000x4000000x64")),
              IsError(StatusCode::kResourceExhausted, "TiB"));
}

TEST(Server, RefusesAPortThatIsTaken) {
  const TestServer first;
  const Outcome second = RunCli({"serve", "--listen", first.address(), "--db", first.db()});
  EXPECT_EQ(second.exit.code, 1);
  EXPECT_THAT(second.err, HasSubstr("already in use"));
}

TEST(Server, RefusesASocketThatIsTakenButNotOneLeftBehind) {
  const TemporaryDirectory directory = Scratch();
  const std::string address = "unix:" + (directory.path() / "socket").string();
  const CommandLine serve = Cli({"serve", "--listen", address, "--db", directory.path() / "db"});
  for (int killed = 0; killed < 2; ++killed) {
    const Program first(serve);
    ASSERT_TRUE(Eventually([&] { return first.out() == "listening on " + address + "\n"; }));
    EXPECT_THAT(Program(serve).Wait().err, HasSubstr("already in use"));
    EXPECT_OK(Connection::Open({.server = address}).value()->ListDevices());
  }
}

// A server whose sweeps get stuck in the compiler, and so make no progress.
class StuckServer : public testing::Test {
 protected:
  std::future<Status> StartSweep(const CallLimits& limits = {}) {
    auto call = std::async(std::launch::async,
                           [=, this] { return connection_->Tune(Tuning(), limits).status(); });
    EXPECT_TRUE(Eventually([&] { return compiler_.is_hanging(); }));
    return call;
  }

  bool SweepEnds() {
    return Eventually(
        [&] { return server_.program().err().find("no winner") != std::string::npos; });
  }

  const WrappedCompiler compiler_ = WrappedCompiler::Hanging();
  const TemporaryDirectory temporary_ = Scratch();
  TestServer server_{
      {}, {compiler_.path_entry(), "TMPDIR=" + temporary_.path().string()}, {"--drain", "0.1"}};
  const std::unique_ptr<Connection> connection_ = ConnectTo(server_);
};

TEST_F(StuckServer, AnswersLookupsMeanwhileAndStopsACancelledSweep) {
  std::stop_source stop;
  std::future<Status> call = StartSweep({.stop = stop.get_token()});
  EXPECT_THAT(connection_->Lookup(LookupOf(Tuning())).status(), IsError(StatusCode::kNotFound, ""));
  stop.request_stop();
  EXPECT_THAT(call.get(), IsError(StatusCode::kCancelled, ""));
  EXPECT_TRUE(SweepEnds());
}

TEST_F(StuckServer, EndsACallAtItsDeadline) {
  EXPECT_THAT(connection_->Tune(Tuning(), CallLimits::Within(1s)).status(),
              IsError(StatusCode::kDeadlineExceeded, ""));
  // While another test has the device, the sweep never starts.
  if (compiler_.is_hanging()) {
    EXPECT_TRUE(SweepEnds());
  }
}

TEST_F(StuckServer, StopsCleanlyOnSigtermOnceTheTimeToDrainIsUp) {
  std::future<Status> call = StartSweep();
  const std::vector<pid_t> children = DescendantsOf(server_.program().pid());
  EXPECT_TRUE(server_.Stop(SIGTERM).exit.ok());
  EXPECT_THAT(call.get(), IsError(StatusCode::kUnavailable, server_.address()));
  EXPECT_TRUE(AllEnd(children));
  EXPECT_TRUE(std::filesystem::is_empty(temporary_.path()));
  EXPECT_FALSE(std::filesystem::exists(server_.db().string() + "-wal"));
}

TEST_F(StuckServer, LeavesNoChildWhenKilled) {
  std::future<Status> call = StartSweep();
  const std::vector<pid_t> children = DescendantsOf(server_.program().pid());
  ASSERT_THAT(children, Not(IsEmpty()));
  server_.Kill();
  EXPECT_THAT(call.get(), IsError(StatusCode::kUnavailable, server_.address()));
  EXPECT_TRUE(AllEnd(children));
}

}  // namespace
}  // namespace gemmtune
