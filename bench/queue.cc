// What a long queue costs, on SQLite and on PostgreSQL: the time to submit a job through a server,
// and the time to take and finish a task as the queue drains.

#include "db/queue.h"

#include <algorithm>
#include <cstdio>

#include "client/rpc/connection.h"
#include "tests/support/postgres.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

constexpr int kShort = 1000;
constexpr int kLong = 100'000;

// The jobs are for a kind of device that the server lacks, so it leaves their tasks alone.
class Bench {
 public:
  Bench(const std::string& db, std::unique_ptr<Store> store)
      : store_(std::move(store)), connection_(Connection::Open({.db = db}).value()) {
    store_->Merge(SnapshotOf({winner_})).value();
  }

  void Run(const char* name) {
    Submit(kShort);
    const double few = MedianMicros(kShort);
    const double seconds = Submit(kLong);
    const double first = MedianMicros(kShort);
    MedianMicros(kLong - 2 * kShort);
    const double last = MedianMicros(kShort);
    fmt::print("{}\n  submitting {} problems: {:.2f} s\n", name, kLong, seconds);
    fmt::print("  a task of a job of {}: {:.0f} us\n", kShort, few);
    fmt::print("  of the first {} of {}: {:.2f} times that\n", kShort, kLong, first / few);
    fmt::print("  of the last {} of {}: {:.2f} times that\n", kShort, kLong, last / few);
    std::fflush(stdout);
  }

 private:
  double Submit(int problems) {
    v1::SubmitJobRequest request;
    *request.mutable_device()->mutable_like() = Card();
    for (int rows = 1; rows <= problems; ++rows) {
      v1::Problem& problem = *request.add_problems()->mutable_problem();
      for (const int extent : {rows, 4096, 4096}) problem.add_shape(extent);
    }
    const Clock::time_point start = Clock::now();
    connection_->SubmitJob(request).value();
    return SecondsSince(start);
  }

  // Takes and finishes that many tasks.
  double MedianMicros(int tasks) {
    const Taker taker{.device = Card()};
    std::vector<double> times(tasks);
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      const Lease lease = queue_.Take(taker, std::chrono::hours(1)).value().value();
      queue_.Finish(lease.id, {.winner = winner_}, {}).value();
      time = SecondsSince(start) * 1e6;
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  const v1::Winner winner_ = RecordOf("shape=1x4096x4096");
  std::unique_ptr<Store> store_;
  Queue queue_{*store_};
  std::unique_ptr<Connection> connection_;
};

}  // namespace
}  // namespace gemmtune

int main() {
  using gemmtune::Store;
  const gemmtune::TemporaryDirectory directory = gemmtune::Scratch();
  const gemmtune::Path file = directory.path() / "store.db";
  gemmtune::Bench(file, Store::Open(file).value()).Run("SQLite");
  const gemmtune::TestPostgres postgres;
  gemmtune::Bench(postgres.url(), Store::Connect(postgres.url()).value()).Run("PostgreSQL");
}
