// Several servers on one PostgreSQL.

#include <sched.h>

#include <list>
#include <thread>

#include "tests/server/jobs/fixture.h"
#include "tests/support/postgres.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class FleetTest : public BatchTest {
 protected:
  FleetTest() { db_ = postgres_.url(); }

  int64_t Number(const std::string& sql) const {
    return ParseWholeNumber(sql, Split(postgres_.Run(sql), "\n").front()).value();
  }

  bool Reaches(int tuned) const {
    return Eventually(
        [&] {
          std::this_thread::sleep_for(200ms);
          return Number("SELECT coalesce(max(tuned), 0) FROM jobs") >= tuned;
        },
        10min);
  }

  TestPostgres postgres_;
};

// With --force, only the queue keeps a problem from being tuned again.
TEST_F(FleetTest, FinishesEachProblemOnceThoughAServerIsKilledAndTheDatabaseCrashes) {
  std::list<TestServer> servers;
  for (int i = 0; i < 3; ++i) servers.emplace_back(db_);
  postgres_.Run(R"(
    CREATE TABLE writes (problem TEXT);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN INSERT INTO writes VALUES (NEW.problem); RETURN NULL; END $$;
    CREATE TRIGGER noted AFTER INSERT OR UPDATE ON winners FOR EACH ROW EXECUTE FUNCTION note())");
  Program batch(
      Command(Workload(200) + " --device cpu --force --server " + servers.back().address()));

  ASSERT_TRUE(Reaches(40));
  servers.front().Kill();
  ASSERT_TRUE(Reaches(100));
  postgres_.Crash();
  std::this_thread::sleep_for(2s);
  postgres_.Start();
  EXPECT_LT(Number("SELECT tuned FROM jobs"), 200);

  const Outcome outcome = batch.Wait();
  EXPECT_TRUE(outcome.exit.ok()) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(": 200 tuned\n"));
  EXPECT_EQ(Number("SELECT count(*) FROM writes"), 200);
  EXPECT_EQ(Number("SELECT count(DISTINCT problem) FROM writes"), 200);
  EXPECT_EQ(Number("SELECT count(DISTINCT winner_id) FROM tasks WHERE state = 'tuned'"), 200);
  EXPECT_EQ(Number("SELECT count(DISTINCT worker) FROM tasks"), 3);
  EXPECT_EQ(Number("SELECT count(*) FROM leases"), 0);
}

// A server that may use only one processor has another kind of CPU than one that may use all.
TEST_F(FleetTest, OneServerTunesForAnother) {
  CommandLine confined = {"taskset", "--cpu-list", std::to_string(sched_getcpu())};
  for (const std::string& word : Command("serve --listen 127.0.0.1:0")) confined.push_back(word);
  const TestServer front(db_);
  const Program back(confined);
  ASSERT_TRUE(Eventually(
      [&] { return Number("SELECT count(*) FROM devices WHERE device LIKE '%/1/%'") > 0; }));
  const std::string kind =
      Split(postgres_.Run("SELECT device FROM devices WHERE device LIKE '%/1/%'"), "\n").front();
  const auto ask = [&](const char* command) {
    return RunCli({command, "--shape", "1x64x64", "--set", "micro_m=1", "--json", "--target", kind,
                   "--server", front.address()});
  };

  EXPECT_EQ(ask("lookup").exit.code, 3);
  const auto tuned = Parsed<v1::TuneResult>(ask("tune").out);
  EXPECT_FALSE(tuned.cached());
  EXPECT_EQ(tuned.winner().device().multiprocessors(), 1);
  EXPECT_GT(tuned.trials_size(), 0);
  EXPECT_TRUE(Parsed<v1::TuneResult>(ask("tune").out).cached());
  EXPECT_EQ(Parsed<v1::LookupResponse>(ask("lookup").out).match(), v1::MATCH_EXACT);
  EXPECT_EQ(Number("SELECT count(*) FROM jobs"), 0);
}

}  // namespace
}  // namespace gemmtune
