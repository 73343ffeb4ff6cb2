#include "server/tuning/shared_sweeps.h"

#include <algorithm>

namespace gemmtune {

SharedSweeps::~SharedSweeps() {
  std::unique_lock lock(mutex_);
  for (Shared& sweep : sweeps_) sweep.thread.request_stop();
  changed_.wait(lock, [&] {
    return std::ranges::all_of(
        sweeps_, [](const Shared& sweep) { return sweep.result && sweep.callers == 0; });
  });
}

StatusOr<v1::TuneResult> SharedSweeps::Join(const std::string& key, Job job,
                                            const std::stop_token& stop,
                                            const Report& on_progress) {
  std::unique_lock lock(mutex_);
  Shared& sweep = FindOrStart(key, std::move(job));
  ++sweep.callers;
  for (int64_t seen = 0; !sweep.result && !stop.stop_requested();) {
    changed_.wait(lock, stop, [&] { return sweep.result || sweep.reports > seen; });
    if (std::exchange(seen, sweep.reports) == sweep.reports || !on_progress) continue;
    const v1::Progress progress = sweep.progress;
    lock.unlock();
    on_progress(progress);
    lock.lock();
  }
  if (--sweep.callers == 0) sweep.thread.request_stop();
  changed_.notify_all();
  if (!sweep.result) return absl::CancelledError("the request was cancelled");
  if (sweep.callers == 0) return *std::move(sweep.result);
  StatusOr<v1::TuneResult> result = *sweep.result;
  if (result.ok()) (*sweep.result)->set_cached(true);
  return result;
}

SharedSweeps::Shared& SharedSweeps::FindOrStart(const std::string& key, Job job) {
  // A thread that has left its result takes the lock no more, so it can be joined here.
  sweeps_.remove_if([](const Shared& sweep) { return sweep.result && sweep.callers == 0; });
  for (Shared& sweep : sweeps_) {
    if (sweep.key == key && sweep.callers > 0 && !sweep.result) return sweep;
  }
  Shared& sweep = sweeps_.emplace_back();
  sweep.key = key;
  sweep.thread = std::jthread([this, &sweep, job = std::move(job)](const std::stop_token& stop) {
    StatusOr<v1::TuneResult> result = job(stop, [&](const v1::Progress& progress) {
      const std::lock_guard lock(mutex_);
      sweep.progress = progress;
      ++sweep.reports;
      changed_.notify_all();
    });
    const std::lock_guard lock(mutex_);
    sweep.result = std::move(result);
    changed_.notify_all();
  });
  return sweep;
}

}  // namespace gemmtune
