// All that a launcher asks of its server, done on threads of its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "client/launcher/lifetime.h"
#include "client/launcher/miss_log.h"
#include "client/launcher/remote.h"
#include "client/launcher/series.h"
#include "client/launcher/settings.h"

namespace gemmtune {

// How much a caller wants a winner.
struct Urge {
  bool tune = false;    // Tune one if none is stored.
  bool wait = false;    // Return only when the attempt is over.
  bool insist = false;  // Try even if an earlier attempt failed.
};

// One thread looks winners up, refreshes them and reports misses. Each device has another for its
// sweeps, so that a stored winner never waits behind one. Threads start when they are first needed.
// Safe to call from any thread; only a method that says so waits for the server.
class Supplier {
 public:
  // `settings` has an endpoint. It, and every series, must outlive the supplier.
  explicit Supplier(const Settings& settings);
  ~Supplier() { Stop(); }

  Remote& remote() { return remote_; }

  // Keeps the series' winners up to date from now on.
  void Watch(Series& series);

  // Starts an attempt to get a winner for the range of `rows`, unless one is under way or a failed
  // one is being backed off from. Returns how the last attempt ended.
  Status Ask(Series& series, int64_t rows, Urge urge);

  void CountMiss(const Series& series, int64_t rows) { misses_.Add(series, rows); }

  // Waits until no attempt is under way and the misses have been reported. False if it timed out.
  bool Wait(Clock::duration timeout);

  // Ends refreshing, and drops the attempts that have not begun. Misses are still reported.
  void Freeze();

 private:
  // The want of a winner for one range of one series.
  struct Demand {
    Series* series = nullptr;
    int64_t rows = 0;
    Urge urge;
    bool pending = false;
    int attempts = 0;  // Those that are over.
    Status outcome;
    Clock::duration backoff{};
    Clock::time_point retry_at;
  };

  struct TuningLane {
    std::deque<Demand*> queue;
    std::thread thread;
  };

  // A function that takes the lock releases it while it talks to the server.
  using Lock = std::unique_lock<std::mutex>;

  void Stop();
  void RunLookups();
  void RunTuning(TuningLane& lane);
  void LookUp(Demand& demand, Lock& lock);
  void RefreshNext(Lock& lock);
  void ReportMisses(Lock& lock);
  Status Tune(Series& series, int64_t rows, bool awaited);
  void Finish(Demand& demand, const Status& outcome, Lock& lock);

  const Settings& settings_;
  std::stop_source stop_;
  Remote remote_;
  MissLog misses_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool frozen_ = false;
  bool report_wanted_ = false;
  int pending_ = 0;
  Clock::time_point denied_until_;  // The server has refused to tune for this launcher.
  std::map<std::pair<const Series*, int64_t>, Demand> demands_;  // By the range's end.
  std::deque<Demand*> lookups_;
  std::vector<Series*> watched_;
  std::vector<Series*> unrefreshed_;
  std::thread lookup_thread_;
  std::map<const Driver*, TuningLane> lanes_;

  std::once_flag stopped_;
  ExitHook exit_hook_{[this] { Stop(); }};
};

}  // namespace gemmtune
