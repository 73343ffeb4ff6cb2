#include "client/launcher/miss_log.h"

namespace gemmtune {

constexpr size_t kMostProblems = 4096;

void MissLog::Add(const Series& series, int64_t rows, int64_t count) {
  const std::lock_guard lock(mutex_);
  const std::pair key(&series, rows);
  if (counts_.size() < kMostProblems || counts_.contains(key)) counts_[key] += count;
}

bool MissLog::empty() const {
  const std::lock_guard lock(mutex_);
  return counts_.empty();
}

void MissLog::Report(const v1::Scope& scope,
                     const std::function<Status(const v1::ReportMissesRequest&)>& send) {
  Counts taken;
  {
    const std::lock_guard lock(mutex_);
    taken.swap(counts_);
  }
  if (taken.empty()) return;
  v1::ReportMissesRequest request;
  for (const auto& [key, count] : taken) {
    v1::Miss& miss = *request.add_misses();
    *miss.mutable_problem() = key.first->ProblemWith(key.second);
    *miss.mutable_device() = key.first->driver().device();
    *miss.mutable_scope() = scope;
    miss.set_count(count);
  }
  const Status status = send(request);
  if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return;
  for (const auto& [key, count] : taken) Add(*key.first, key.second, count);
}

}  // namespace gemmtune
