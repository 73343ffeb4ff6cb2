#include "server/service/job_service.h"

#include <spdlog/spdlog.h>

#include <optional>

#include "base/sleep.h"
#include "server/jobs/submission.h"
#include "server/jobs/worker_pool.h"
#include "server/service/paging.h"

namespace gemmtune {
namespace {

constexpr auto kWatchInterval = std::chrono::milliseconds(100);

}  // namespace

StatusOr<v1::SubmitJobResponse> JobService::Submit(const v1::SubmitJobRequest& request) {
  GT_ASSIGN_OR_RETURN(v1::SubmitJobResponse response, SubmitJob(request, store_, tuner_, fleet_));
  const v1::Job& job = response.job();
  if (!response.resumed()) {
    spdlog::info("job {}, {}, has {} tasks", job.id(), Quoted(job.name()), job.tasks().total());
  }
  return response;
}

StatusOr<v1::ListJobsResponse> JobService::List(const v1::ListJobsRequest& request) {
  GT_ASSIGN_OR_RETURN(const PageRequest wanted, PageOf(request.page_size(), request.page_token()));
  GT_ASSIGN_OR_RETURN(Page<v1::Job> page, queue_.List(wanted.after, wanted.limit));
  v1::ListJobsResponse response;
  for (v1::Job& job : page.items) *response.add_jobs() = std::move(job);
  response.set_next_page_token(TokenOf(page.next));
  return response;
}

StatusOr<v1::ListTasksResponse> JobService::ListTasks(const v1::ListTasksRequest& request) {
  GT_ASSIGN_OR_RETURN(const PageRequest wanted, PageOf(request.page_size(), request.page_token()));
  if (request.job_id() == 0) return BadInput("job_id is not set");
  GT_RETURN_IF_ERROR(queue_.Get(request.job_id()).status());
  GT_ASSIGN_OR_RETURN(Page<v1::Task> page, queue_.ListTasks(request.job_id(), request.state(),
                                                            wanted.after, wanted.limit));
  v1::ListTasksResponse response;
  for (v1::Task& task : page.items) {
    if (task.has_winner()) {
      task.mutable_winner()->clear_plan();
      task.mutable_winner()->set_stale(tuner_.IsStale(task.winner()));
    }
    *response.add_tasks() = std::move(task);
  }
  response.set_next_page_token(TokenOf(page.next));
  return response;
}

Status JobService::Watch(const v1::JobRequest& request, const std::stop_token& stop,
                         const std::function<void(const v1::Job&)>& on_change) {
  int64_t id = request.id();
  std::optional<WorkerPool> pool;
  std::string shown;
  do {
    const StatusOr<v1::Job> job = queue_.Get(id);
    if (absl::IsAborted(job.status())) continue;
    GT_RETURN_IF_ERROR(job.status());
    id = job->id();
    if (const std::string now = job->SerializeAsString(); std::exchange(shown, now) != now) {
      on_change(*job);
    }
    if (job->finished_at_ms() != 0) return OkStatus();
    GT_RETURN_IF_ERROR(Annotate(store_.CheckLastWrite(), fmt::format("job {} is held up", id)));
    if (work_while_watched_ && !pool.has_value()) {
      pool.emplace(store_, tuner_, WorkOptions{.only_job = id, .allow_kernels = true});
    }
  } while (SleepFor(kWatchInterval, stop));
  return absl::CancelledError("the watch was cancelled");
}

}  // namespace gemmtune
