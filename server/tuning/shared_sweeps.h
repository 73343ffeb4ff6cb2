#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

// Lets identical requests share one sweep, which runs on a thread of its own so that it outlives
// any one of them. Safe to call from any thread.
class SharedSweeps {
 public:
  using Report = std::function<void(const v1::Progress&)>;
  using Job = std::function<StatusOr<v1::TuneResult>(const std::stop_token&, const Report&)>;

  // Cancels the sweeps, and waits for them and their callers.
  ~SharedSweeps();

  // Runs `job`, unless one with this key is running, and returns the result. That is `cached` for
  // all callers but one. The job is cancelled when the last of them is. `on_progress` is called on
  // this thread, and a slow one misses reports.
  StatusOr<v1::TuneResult> Join(const std::string& key, Job job, const std::stop_token& stop,
                                const Report& on_progress);

 private:
  struct Shared {
    std::string key;
    int callers = 0;
    int64_t reports = 0;
    v1::Progress progress;
    std::optional<StatusOr<v1::TuneResult>> result;
    std::jthread thread;
  };

  Shared& FindOrStart(const std::string& key, Job job);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Shared> sweeps_;
};

}  // namespace gemmtune
