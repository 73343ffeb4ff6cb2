// The calls about jobs. tuner.proto describes each.
#pragma once

#include <functional>
#include <stop_token>

#include "db/queue.h"
#include "server/jobs/fleet.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

// Safe to call from any thread. Requests are taken as they came over the wire, and checked here.
class JobService {
 public:
  // All three must outlive it. With `work_while_watched`, which is for a private server, its
  // devices work on a job for as long as that is watched, even on one with a user's kernel.
  JobService(Store& store, Tuner& tuner, Fleet& fleet, bool work_while_watched)
      : store_(store),
        queue_(store),
        tuner_(tuner),
        fleet_(fleet),
        work_while_watched_(work_while_watched) {}

  StatusOr<v1::SubmitJobResponse> Submit(const v1::SubmitJobRequest& request);
  StatusOr<v1::Job> Get(const v1::JobRequest& request) { return queue_.Get(request.id()); }
  StatusOr<v1::Job> Cancel(const v1::JobRequest& request) { return queue_.Cancel(request.id()); }
  StatusOr<v1::Job> Retry(const v1::JobRequest& request) { return queue_.Retry(request.id()); }
  StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request);
  StatusOr<v1::ListTasksResponse> ListTasks(const v1::ListTasksRequest& request);

  // CANCELLED soon after `stop` is requested.
  Status Watch(const v1::JobRequest& request, const std::stop_token& stop,
               const std::function<void(const v1::Job&)>& on_change);

 private:
  Store& store_;
  Queue queue_;
  Tuner& tuner_;
  Fleet& fleet_;
  const bool work_while_watched_;
};

}  // namespace gemmtune
