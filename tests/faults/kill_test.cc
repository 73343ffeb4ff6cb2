// kill -9 at random moments, while a server tunes, imports, works on a job and answers lookups.
#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "base/sleep.h"
#include "tests/db/fixture.h"
#include "tests/support/requests.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;

constexpr int kKills = 100;
constexpr int kWinnersInAnImport = 20;

// What the server has told its callers is stored.
struct Promises {
  std::mutex mutex;
  std::vector<v1::Winner> winners;
  std::atomic<int> sweeps = 0;
  std::atomic<int> imports = 0;
  std::atomic<int> lookups = 0;

  void Add(std::span<const v1::Winner> more) {
    const std::lock_guard lock(mutex);
    winners.insert(winners.end(), more.begin(), more.end());
  }
};

// Callers that go on until they are destroyed. No problem is asked for twice, so a winner is never
// replaced.
class Load {
 public:
  Load(const TestServer& server, Promises& promises)
      : connection_(ConnectTo(server)), promises_(promises) {
    for (const auto call :
         {&Load::Tune, &Load::Tune, &Load::Import, &Load::Import, &Load::LookUp}) {
      callers_.emplace_back([this, call](const std::stop_token& stop) {
        do {
          const Status status = (this->*call)(stop);
          EXPECT_TRUE(status.ok() || absl::IsUnavailable(status) || absl::IsCancelled(status))
              << status;
        } while (SleepFor(20ms, stop));
      });
    }
  }

 private:
  static int NewExtent() {
    static std::atomic<int> next = 16;
    return next++;
  }

  Status Tune(const std::stop_token& stop) {
    const v1::TuneRequest request = QuickTuning(fmt::format("shape=1x8x{}", NewExtent()));
    GT_ASSIGN_OR_RETURN(const v1::TuneResult result, connection_->Tune(request, {.stop = stop}));
    promises_.Add({&result.winner(), 1});
    ++promises_.sweeps;
    return OkStatus();
  }

  Status Import(const std::stop_token& stop) {
    const int extent = NewExtent();
    std::vector<v1::Winner> winners;
    for (int rows = 1; rows <= kWinnersInAnImport; ++rows) {
      winners.push_back(RecordOf(fmt::format("shape={}x8x{}", rows, extent)));
    }
    GT_RETURN_IF_ERROR(connection_->Import(SnapshotOf(winners), {.stop = stop}).status());
    promises_.Add(winners);
    ++promises_.imports;
    return OkStatus();
  }

  Status LookUp(const std::stop_token& stop) {
    std::unique_lock lock(promises_.mutex);
    if (promises_.winners.empty()) return OkStatus();
    const v1::LookupRequest request = LookupOf(promises_.winners.back());
    lock.unlock();
    GT_RETURN_IF_ERROR(connection_->Lookup(request, {.stop = stop}).status());
    ++promises_.lookups;
    return OkStatus();
  }

  std::unique_ptr<Connection> connection_;
  Promises& promises_;
  std::vector<std::jthread> callers_;
};

void SubmitAJob(const TestServer& server, int round) {
  v1::SubmitJobRequest job;
  for (int k = 1; k <= 3; ++k) {
    const v1::TuneRequest tuning = QuickTuning(fmt::format("shape=1x{}x{}", 9 + round, k));
    *job.add_problems()->mutable_problem() = tuning.problem();
    *job.mutable_device() = tuning.device();
    *job.mutable_scope() = tuning.scope();
  }
  ASSERT_OK(ConnectTo(server)->SubmitJob(job));
}

// It reads a copy, which leaves recovering the store itself to the next server.
void ExpectSound(const Path& db, std::span<const v1::Winner> promised) {
  const TemporaryDirectory directory = Scratch();
  const Path copy = directory.path() / "copy.db";
  for (const char* suffix : {"", "-wal"}) {
    std::filesystem::copy_file(db.string() + suffix, copy.string() + suffix);
  }
  Outsider file(copy);
  ASSERT_EQ(file.Run("PRAGMA integrity_check"), "ok");
  ASSERT_EQ(file.Run("PRAGMA foreign_key_check"), "");
  for (const std::string& half_written : {
           std::string("winners WHERE id NOT IN (SELECT winner_id FROM winner_binaries)"),
           std::string(
               "winners WHERE family <> 'recorded' AND id NOT IN (SELECT winner_id FROM trials)"),
           fmt::format("(SELECT 1 FROM winners WHERE family = 'recorded' GROUP BY series "
                       "HAVING count(*) <> {})",
                       kWinnersInAnImport),
           std::string(
               "jobs WHERE tuned <> (SELECT count(*) FROM tasks JOIN winners ON winners.id = "
               "winner_id WHERE job_id = jobs.id AND state = 'tuned')"),
       }) {
    ASSERT_EQ(file.Run("SELECT count(*) FROM " + half_written), "0") << half_written;
  }
  const std::unique_ptr<Store> store = Store::Open(copy).value();
  for (const v1::Winner& winner : promised) {
    ASSERT_TRUE(store->FindWinner(Key::Of(winner)).value().has_value())
        << Describe(winner.problem());
  }
}

TEST(Kills, LoseNoAcknowledgedWinnerAndLeaveTheStoreSound) {
  std::mt19937 random(1);
  TestServer server;
  // The first sweep compiles, which would outlast a round.
  ASSERT_OK(ConnectTo(server)->Tune(QuickTuning("shape=1x8x8")));
  Promises promises;
  for (int round = 0; round < kKills; ++round) {
    SCOPED_TRACE(fmt::format("round {}", round));
    const size_t checked = promises.winners.size();
    if (round % 5 == 0) SubmitAJob(server, round);
    std::vector<pid_t> children;
    {
      const int sweeps = promises.sweeps;
      const Load load(server, promises);
      children = DescendantsOf(server.program().pid());
      // Some kills come hard on the heels of an answer, however busy the machine is.
      if (round % 10 == 0) {
        ASSERT_TRUE(Eventually([&] { return promises.sweeps > sweeps; }, 300s));
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 400'000));
      }
      const std::vector<pid_t> later = DescendantsOf(server.program().pid());
      children.insert(children.end(), later.begin(), later.end());
      ASSERT_EQ(server.Stop(SIGKILL).exit.signal, SIGKILL) << "it had died by itself";
    }
    ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(children, IsRunning); }));
    ASSERT_NO_FATAL_FAILURE(ExpectSound(server.db(), std::span(promises.winners).subspan(checked)));
    server.Restart();
  }

  const auto connection = ConnectTo(server);
  for (const v1::Winner& winner : promises.winners) {
    ASSERT_OK_AND_ASSIGN(const v1::LookupResponse found, connection->Lookup(LookupOf(winner)));
    ASSERT_EQ(found.match(), v1::MATCH_EXACT);
    ASSERT_EQ(found.winner().tuned_at_ms(), winner.tuned_at_ms());
    ASSERT_EQ(found.winner().plan().DebugString(), winner.plan().DebugString());
    ASSERT_OK(connection->GetBinary(winner.plan().binaries(0)));
  }
  EXPECT_GE(promises.imports, kKills / 10);
  EXPECT_GE(promises.lookups, kKills / 10);
  fmt::print("{} kills, {} sweeps, {} imports, {} lookups\n", kKills, promises.sweeps.load(),
             promises.imports.load(), promises.lookups.load());
}

}  // namespace
}  // namespace gemmtune
