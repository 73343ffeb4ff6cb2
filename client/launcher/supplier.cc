#include "client/launcher/supplier.h"

#include <algorithm>
#include <array>

#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

constexpr Clock::duration kFirstBackoff = std::chrono::milliseconds(250);
constexpr Clock::duration kLongestBackoff = std::chrono::seconds(60);
constexpr Clock::duration kTimeToTakeADenial = std::chrono::hours(1);
constexpr Clock::duration kReportPeriod = std::chrono::seconds(1);

bool HasWinner(const Series& series, int64_t rows) { return series.plans().Hit(rows) != nullptr; }

// Whether asking again would get the same answer.
bool IsFinal(const Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsUnimplemented(status);
}

// Room for the operands, the reference result and the copies that timing rotates through.
int64_t UsualMemoryLimit(const v1::Problem& problem) {
  const v1::Problem largest = WithRows(problem, RowRange::Of(RowsOf(problem)).most);
  return 512 * kMiB + static_cast<int64_t>(4 * OperandBytes(largest));
}

template <typename Function>
auto Unlocked(std::unique_lock<std::mutex>& lock, const Function& function) {
  lock.unlock();
  auto result = function();
  lock.lock();
  return result;
}

}  // namespace

Supplier::Supplier(const Settings& settings)
    : settings_(settings), remote_(*settings.endpoint, stop_.get_token()) {}

void Supplier::Watch(Series& series) {
  NoteBackgroundWork();
  const Lock lock(mutex_);
  if (stop_.stop_requested()) return;
  watched_.push_back(&series);
  if (!lookup_thread_.joinable()) lookup_thread_ = std::thread(&Supplier::RunLookups, this);
}

Status Supplier::Ask(Series& series, int64_t rows, Urge urge) {
  Lock lock(mutex_);
  if (frozen_ || stop_.stop_requested()) return Unmet("the launcher is frozen");
  Demand& demand = demands_[{&series, RowRange::Of(rows).most}];
  if (demand.pending) {
    demand.urge.tune |= urge.tune;
    demand.urge.wait |= urge.wait;
  } else if (urge.insist || Clock::now() >= demand.retry_at) {
    demand.series = &series;
    demand.rows = rows;
    demand.urge = urge;
    demand.pending = true;
    ++pending_;
    lookups_.push_back(&demand);
    changed_.notify_all();
  }
  if (urge.wait && demand.pending) {
    const int attempts = demand.attempts;
    changed_.wait(lock, [&] { return demand.attempts > attempts || stop_.stop_requested(); });
  }
  return demand.outcome;
}

bool Supplier::Wait(Clock::duration timeout) {
  Lock lock(mutex_);
  if (!misses_.empty()) report_wanted_ = true;
  changed_.notify_all();
  return changed_.wait_for(
      lock, timeout, [&] { return (pending_ == 0 && !report_wanted_) || stop_.stop_requested(); });
}

void Supplier::Freeze() {
  const Lock lock(mutex_);
  frozen_ = true;
}

void Supplier::Stop() {
  std::call_once(stopped_, [this] {
    {
      const Lock lock(mutex_);
      stop_.request_stop();
    }
    changed_.notify_all();
    if (lookup_thread_.joinable()) lookup_thread_.join();
    for (auto& [driver, lane] : lanes_) lane.thread.join();
    misses_.Report(settings_.scope,
                   [&](const auto& report) { return remote_.ReportAtEnd(report); });
  });
}

void Supplier::RunLookups() {
  Lock lock(mutex_);
  Clock::time_point next_report = Clock::now() + kReportPeriod;
  Clock::time_point next_refresh = Clock::now() + settings_.refresh_period;
  while (!stop_.stop_requested()) {
    if (!lookups_.empty()) {
      Demand& demand = *lookups_.front();
      lookups_.pop_front();
      LookUp(demand, lock);
    } else if (report_wanted_ || Clock::now() >= next_report) {
      ReportMisses(lock);
      next_report = Clock::now() + kReportPeriod;
    } else if (!unrefreshed_.empty()) {
      RefreshNext(lock);
      next_refresh = Clock::now() + settings_.refresh_period;
    } else if (Clock::now() >= next_refresh) {
      if (!frozen_) unrefreshed_ = watched_;
      next_refresh = Clock::now() + settings_.refresh_period;
    } else {
      changed_.wait_until(lock, std::min(next_report, next_refresh));
    }
  }
}

void Supplier::LookUp(Demand& demand, Lock& lock) {
  if (frozen_) return Finish(demand, OkStatus(), lock);
  Series& series = *demand.series;
  const Status status = Unlocked(lock, [&]() -> Status {
    GT_RETURN_IF_ERROR(FetchWinners(remote_, settings_, series));
    return HasWinner(series, demand.rows) ? OkStatus() : FetchStandIns(remote_, settings_, series);
  });
  if (!status.ok() || HasWinner(series, demand.rows) || !demand.urge.tune) {
    return Finish(demand, status, lock);
  }
  TuningLane& lane = lanes_[&series.driver()];
  if (!lane.thread.joinable()) {
    lane.thread = std::thread(&Supplier::RunTuning, this, std::ref(lane));
  }
  demand.urge.wait ? lane.queue.push_front(&demand) : lane.queue.push_back(&demand);
  changed_.notify_all();
}

void Supplier::RunTuning(TuningLane& lane) {
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return !lane.queue.empty() || stop_.stop_requested(); });
    if (stop_.stop_requested()) return;
    Demand& demand = *lane.queue.front();
    lane.queue.pop_front();
    const bool awaited = demand.urge.wait;
    const auto tune = [&] { return Tune(*demand.series, demand.rows, awaited); };
    // Without the role to tune, the misses are still reported, and winners are still looked up.
    const bool futile = frozen_ || (Clock::now() < denied_until_ && !demand.urge.insist);
    const Status outcome = futile ? OkStatus() : Unlocked(lock, tune);
    if (absl::IsPermissionDenied(outcome)) denied_until_ = Clock::now() + kTimeToTakeADenial;
    Finish(demand, outcome, lock);
  }
}

Status Supplier::Tune(Series& series, int64_t rows, bool awaited) {
  v1::TuneRequest request;
  *request.mutable_problem() = series.ProblemWith(rows);
  *request.mutable_device()->mutable_like() = series.driver().device();
  *request.mutable_scope() = settings_.scope;
  request.set_across_range(true);
  const bool usual = settings_.tuning_memory_bytes == 0 && !awaited;
  request.mutable_effort()->set_memory_limit_bytes(usual ? UsualMemoryLimit(request.problem())
                                                         : settings_.tuning_memory_bytes);
  GT_ASSIGN_OR_RETURN(const v1::TuneResult result, remote_.Tune(request));
  return series.Adopt(std::array{&result.winner()}, Standing::kWinner, remote_.binaries());
}

void Supplier::Finish(Demand& demand, const Status& outcome, Lock& lock) {
  if (!outcome.ok() && outcome.code() != demand.outcome.code() && !stop_.stop_requested()) {
    lock.unlock();
    settings_.warn(
        fmt::format("no winner for {}: {}", demand.series->Name(demand.rows), MessageOf(outcome)));
    lock.lock();
  }
  // A winner for these rows may not hold for the rest of the range, which must be free to ask.
  demand.backoff = HasWinner(*demand.series, demand.rows)
                       ? Clock::duration::zero()
                       : std::clamp(2 * demand.backoff, kFirstBackoff, kLongestBackoff);
  demand.retry_at = Clock::now() + (IsFinal(outcome) ? kForever : demand.backoff);
  demand.outcome = outcome;
  demand.pending = false;
  ++demand.attempts;
  --pending_;
  changed_.notify_all();
}

void Supplier::RefreshNext(Lock& lock) {
  Series& series = *unrefreshed_.back();
  unrefreshed_.pop_back();
  const Status status = Unlocked(lock, [&] { return FetchWinners(remote_, settings_, series); });
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsAborted(status) ||
      absl::IsUnauthenticated(status)) {
    unrefreshed_.clear();
  }
}

void Supplier::ReportMisses(Lock& lock) {
  // Wait must not return while a report is on its way.
  report_wanted_ = true;
  lock.unlock();
  misses_.Report(settings_.scope, [&](const auto& report) { return remote_.Report(report); });
  lock.lock();
  report_wanted_ = false;
  changed_.notify_all();
}

}  // namespace gemmtune
