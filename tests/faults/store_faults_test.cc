// What callers see when the store under a real server is full, lost or locked.
#include <sys/resource.h>

#include <future>

#include "tests/db/fixture.h"
#include "tests/support/requests.h"
#include "tests/support/scrape.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;

void LimitFileSize(pid_t pid, rlim_t bytes) {
  rlimit limit{};
  ASSERT_EQ(prlimit(pid, RLIMIT_FSIZE, nullptr, &limit), 0);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(prlimit(pid, RLIMIT_FSIZE, &limit, nullptr), 0);
}

class StoreFaults : public testing::Test {
 protected:
  const v1::TuneRequest first_ = QuickTuning("shape=1x8x16");
  const v1::TuneRequest second_ = QuickTuning("shape=1x8x17");
};

TEST_F(StoreFaults, AFullDiskFailsWritesButNotLookupsUntilThereIsRoom) {
  TestServer server;
  const auto connection = ConnectTo(server);
  ASSERT_OK(connection->Tune(first_));

  // The log has room for a page more, so a commit is torn in the middle.
  const auto log_bytes = std::filesystem::file_size(server.db().string() + "-wal");
  LimitFileSize(server.program().pid(), log_bytes + 5000);
  const auto is_full = IsError(StatusCode::kFailedPrecondition, "its disk is full");
  EXPECT_THAT(connection->Tune(second_), is_full);
  EXPECT_THAT(connection->Import(SnapshotOf({RecordOf("shape=8x8x8")})), is_full);
  EXPECT_OK(connection->Lookup(LookupOf(first_)));
  EXPECT_EQ(connection->ListWinners({}).value().winners_size(), 1);

  LimitFileSize(server.program().pid(), RLIM_INFINITY);
  ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, connection->Tune(second_));
  EXPECT_FALSE(result.cached());
  server.Restart();
  EXPECT_EQ(ConnectTo(server)->ListWinners({}).value().winners_size(), 2);
  EXPECT_EQ(Outsider(server.db()).Run("PRAGMA integrity_check"), "ok");
}

TEST_F(StoreFaults, AFullDiskEndsTheWaitForAJobWhichGoesOnLater) {
  CommandLine flags = WithMetrics();
  flags.insert(flags.end(), {"--lease", "1"});
  TestServer server({}, {}, flags);
  const auto connection = ConnectTo(server);
  ASSERT_OK(connection->Tune(first_));
  v1::SubmitJobRequest job;
  *job.mutable_device() = first_.device();
  *job.mutable_scope() = first_.scope();
  for (int k = 1; k <= 20; ++k) {
    *job.add_problems()->mutable_problem() = ProblemOf(fmt::format("shape=1x8x{}", 32 + k));
  }
  ASSERT_OK(connection->SubmitJob(job));
  LimitFileSize(server.program().pid(), std::filesystem::file_size(server.db().string() + "-wal"));
  EXPECT_THAT(connection->WatchJob({}, CallLimits::Within(60s)),
              IsError(StatusCode::kFailedPrecondition, "its disk is full"));
  EXPECT_TRUE(Eventually([&] { return Scrape(server).at("gemmtune_store_full") == 1; }));

  LimitFileSize(server.program().pid(), RLIM_INFINITY);
  ASSERT_TRUE(Eventually([&] { return connection->GetJob({}).value().tasks().tuned() == 20; }));
  EXPECT_EQ(Scrape(server).at("gemmtune_store_full"), 0);
}

TEST_F(StoreFaults, AStoreThatIsDeletedDuringASweepIsAnErrorAndNoWinner) {
  TestServer server;
  const auto connection = ConnectTo(server);
  const v1::Winner known = RecordOf("shape=8x8x8");
  ASSERT_OK(connection->Import(SnapshotOf({known})));
  ASSERT_OK(connection->Lookup(LookupOf(known)));  // Now the server remembers the answer.

  const auto is_lost = IsError(StatusCode::kDataLoss, "deleted");
  const auto remove = [&](const v1::Progress&) { std::filesystem::remove(server.db()); };
  EXPECT_THAT(connection->Tune(first_, {}, remove), is_lost);
  EXPECT_THAT(connection->Lookup(LookupOf(known)), is_lost);
  EXPECT_THAT(connection->Import(SnapshotOf({known})), is_lost);

  server.Restart();
  EXPECT_EQ(ConnectTo(server)->Import(SnapshotOf({known})).value().imported(), 1);
}

TEST_F(StoreFaults, PostgresGoingDuringASweepIsAnErrorAndTheCallMayBeRepeated) {
  TestPostgres postgres;
  const TestServer server(postgres.url());
  const auto connection = ConnectTo(server);
  EXPECT_THAT(connection->Tune(first_, {}, [&](const v1::Progress&) { postgres.Crash(); }),
              IsError(StatusCode::kAborted, "the database"));

  postgres.Start();
  EXPECT_EQ(postgres.Run("SELECT count(*) FROM winners"), "0\n");
  ASSERT_OK(connection->Tune(first_));
  EXPECT_EQ(postgres.Run("SELECT count(*) FROM winners JOIN trials ON winner_id = id"), "1\n");
}

TEST_F(StoreFaults, TwoServersOnOneFileWaitForAHeldLockAndSucceed) {
  const TestServer one;
  const TestServer other(one.db());
  Outsider holder(one.db());
  holder.Run("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE");
  const auto import = [](const TestServer& server, const char* problem) {
    return std::async(std::launch::async, [&server, problem] {
      return ConnectTo(server)->Import(SnapshotOf({RecordOf(problem)})).status();
    });
  };
  std::array writes = {import(one, "shape=8x8x8"), import(other, "shape=9x9x9")};
  for (auto& write : writes) EXPECT_EQ(write.wait_for(300ms), std::future_status::timeout);
  holder.Run("COMMIT");
  for (auto& write : writes) EXPECT_OK(write.get());
  EXPECT_EQ(ConnectTo(one)->ListWinners({}).value().winners_size(), 2);
}

}  // namespace
}  // namespace gemmtune
