// A launcher: it finds the plan for each call, and decides what happens when there is none.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "client/launcher/counters.h"
#include "client/launcher/plan_fetcher.h"
#include "client/launcher/request.h"
#include "client/launcher/series_table.h"
#include "client/launcher/settings.h"
#include "client/launcher/source.h"

namespace gemmtune {

// The codes of the outcomes that gemmtune.h tells apart.
constexpr StatusCode kNoPlan = StatusCode::kAborted;
constexpr StatusCode kWorkspaceTooSmall = StatusCode::kOutOfRange;
constexpr StatusCode kMiss = StatusCode::kNotFound;

Status WorkspaceTooSmall(int64_t given, int64_t needed);

// gemmtune.h describes the methods. Requests have no extent of zero.
class Dispatcher {
 public:
  static StatusOr<std::unique_ptr<Dispatcher>> Create(Settings settings);

  Status Launch(const Request& request);
  StatusOr<int64_t> WorkspaceBytes(const Request& request);
  Status Warmup(const Request& request);
  bool Wait(Clock::duration timeout);
  void Freeze();

  const Counters& counters() const { return counters_; }
  const v1::Scope& scope() const { return settings_.scope; }
  StatusOr<Remote*> remote();

  // Whether a fork has left it with only the plans that were loaded. It must not be destroyed then.
  bool stranded() const { return fetcher_ != nullptr && LostThreadsToFork(); }

 private:
  // How a call will run.
  struct Found {
    Series* series = nullptr;
    const Choice* choice = nullptr;
    const Executable* executable = nullptr;  // The choice's kernel for this call.
    bool hit = false;
  };

  explicit Dispatcher(Settings settings) : settings_(std::move(settings)) {}

  Status Find(const Request& request, Found& found);
  const Executable& ExecutableFor(const Series& series, const Choice& choice,
                                  const Request& request) const;
  // Picks the choice's executable, and says whether the request's flags allow it.
  Status Resolve(const Request& request, Found& found) const;
  // The caller may have sized the workspace for a plan that has been replaced since.
  bool FindReplacedThatFits(const Request& request, Found& found) const;
  Status HandleMiss(const Request& request, Found& found);
  StatusOr<Series*> SeriesOf(const Request& request);
  // Freezes each series, once it has what the server has stored. The caller holds the mutex.
  void Pin(const std::vector<Series*>& series);
  Status Ask(Series& series, int64_t rows, FetchOptions options);

  SeriesTable table_;
  const Settings settings_;
  std::unique_ptr<SnapshotSource> snapshot_;
  Counters counters_;
  std::mutex mutex_;  // It guards changes to the table.
  std::atomic<bool> frozen_ = false;
  std::unique_ptr<PlanFetcher> fetcher_;  // Last, as its threads use the rest.
};

}  // namespace gemmtune
