// The half of Queue that workers use. Each change to a task's state changes its job's counts in the
// same transaction, so that nothing needs to count the tasks.

#include "base/text.h"
#include "db/queue.h"
#include "db/records.h"

namespace gemmtune {
namespace {

constexpr size_t kLongestReason = 2000;

struct TaskId {
  int64_t job = 0;
  int64_t ordinal = 0;
};

struct QueuedTask {
  TaskId id;
  bool urgent = false;
  v1::TuneRequest request;
};

StatusOr<std::vector<QueuedTask>> NextTasks(SqlSession& session, const LeaseHolder& holder,
                                            int limit) {
  TaskId first;
  bool urgent = false;
  v1::Job job;
  std::optional<v1::UserKernel> kernel;
  GT_RETURN_IF_ERROR(session.Query(
      R"(SELECT id, next_ordinal, urgent, job, kernel FROM jobs
         WHERE device = $1 AND queued + running > 0 AND queued > 0
           AND pinned_uuid IN ('', $2) AND $3 IN (0, id) AND kernel_level <= $4
         ORDER BY urgent DESC, id LIMIT 1)",
      {DeviceKey(holder.device), holder.device.uuid(), holder.only_job,
       static_cast<int64_t>(holder.kernels)},
      [&](const SqlRow& row) {
        first = {.job = row.Integer(0), .ordinal = row.Integer(1)};
        urgent = row.Integer(2) != 0;
        if (!row.Bytes(4).empty()) GT_RETURN_IF_ERROR(Parse(row.Bytes(4), kernel.emplace()));
        return Parse(row.Bytes(3), job);
      }));
  std::vector<QueuedTask> tasks;
  if (first.job == 0) return tasks;
  const auto read = [&](const SqlRow& row) {
    v1::Task task;
    GT_RETURN_IF_ERROR(Parse(row.Bytes(1), task));
    v1::TuneRequest request;
    *request.mutable_problem() = task.problem();
    *request.mutable_scope() = task.scope();
    *request.mutable_effort() = job.effort();
    if (kernel.has_value()) *request.mutable_kernel() = *kernel;
    request.set_across_range(job.across_range());
    request.mutable_device()->set_id(holder.device.id());
    tasks.push_back({{first.job, row.Integer(0)}, urgent, std::move(request)});
    return OkStatus();
  };
  GT_RETURN_IF_ERROR(session.Query(R"(SELECT ordinal, task FROM tasks
                                      WHERE job_id = $1 AND ordinal >= $2 AND state = 'queued'
                                      ORDER BY ordinal LIMIT $3)",
                                   {first.job, first.ordinal, int64_t{limit}}, read));
  return tasks;
}

StatusOr<std::optional<Lease>> LeaseNext(SqlSession& session, const LeaseHolder& holder,
                                         Queue::Duration term) {
  GT_ASSIGN_OR_RETURN(std::vector<QueuedTask> next, NextTasks(session, holder, 1));
  if (next.empty()) return std::nullopt;
  const TaskId task = next.front().id;
  GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
  GT_RETURN_IF_ERROR(session.Execute(
      "UPDATE tasks SET state = 'running', worker = $3 WHERE job_id = $1 AND ordinal = $2",
      {task.job, task.ordinal, holder.name}));
  GT_RETURN_IF_ERROR(session.Execute(
      "UPDATE jobs SET queued = queued - 1, running = running + 1, next_ordinal = $2 WHERE id = $1",
      {task.job, task.ordinal + 1}));
  GT_ASSIGN_OR_RETURN(const std::optional<int64_t> id,
                      QueryInteger(session,
                                   R"(INSERT INTO leases (job_id, ordinal, process, expires_at_ms)
                                      VALUES ($1, $2, $3, $4) RETURNING id)",
                                   {task.job, task.ordinal, holder.process, now + term.count()}));
  return Lease{.id = *id,
               .job_id = task.job,
               .urgent = next.front().urgent,
               .request = std::move(next.front().request)};
}

// If the lease still stands, ends it and has `settle` give the task its next state.
StatusOr<bool> EndLease(SqlSession& session, int64_t lease,
                        absl::FunctionRef<Status(TaskId)> settle) {
  TaskId task;
  GT_RETURN_IF_ERROR(session.Query("DELETE FROM leases WHERE id = $1 RETURNING job_id, ordinal",
                                   {lease}, [&](const SqlRow& row) {
                                     task = {.job = row.Integer(0), .ordinal = row.Integer(1)};
                                     return OkStatus();
                                   }));
  if (task.job == 0) return false;
  GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
  GT_RETURN_IF_ERROR(session.Execute(
      "UPDATE jobs SET running = running - 1, changed_at_ms = $2 WHERE id = $1", {task.job, now}));
  GT_RETURN_IF_ERROR(settle(task));
  return true;
}

Status Requeue(SqlSession& session, TaskId task) {
  GT_RETURN_IF_ERROR(
      session.Execute("UPDATE tasks SET state = 'queued' WHERE job_id = $1 AND ordinal = $2",
                      {task.job, task.ordinal}));
  return session.Execute(
      R"(UPDATE jobs SET queued = queued + 1,
                         next_ordinal = CASE WHEN $2 < next_ordinal THEN $2 ELSE next_ordinal END
         WHERE id = $1)",
      {task.job, task.ordinal});
}

StatusOr<bool> FailAttempt(SqlSession& session, int64_t lease, const std::string& reason,
                           bool for_good) {
  return EndLease(session, lease, [&](TaskId task) {
    GT_ASSIGN_OR_RETURN(
        const std::optional<int64_t> failures,
        QueryInteger(session,
                     R"(UPDATE tasks SET state = 'failed', failures = failures + 1, reason = $3
                        WHERE job_id = $1 AND ordinal = $2 RETURNING failures)",
                     {task.job, task.ordinal, Printable(reason, kLongestReason)}));
    if (!for_good && failures < Queue::kMostFailures) return Requeue(session, task);
    return session.Execute("UPDATE jobs SET failed = failed + 1 WHERE id = $1", {task.job});
  });
}

Status RecordSweep(SqlSession& session, TaskId task, const Solution& solution, int64_t micros) {
  GT_ASSIGN_OR_RETURN(const int64_t winner,
                      PutSweep(session, solution.winner, solution.trials, solution.binaries));
  GT_RETURN_IF_ERROR(
      session.Execute(R"(UPDATE tasks SET state = 'tuned', reason = '', winner_id = $3
                                        WHERE job_id = $1 AND ordinal = $2)",
                      {task.job, task.ordinal, winner}));
  // The first sweeps are the costliest and compile the most, so the pace soon forgets them.
  return session.Execute(
      R"(UPDATE jobs SET tuned = tuned + 1, tuning_us = tuning_us + $2,
                         pace_us = pace_us + ($2 - pace_us) / CASE WHEN tuned < 8 THEN tuned + 1
                                                                   ELSE 8 END
         WHERE id = $1)",
      {task.job, micros});
}

Status RecordCached(SqlSession& session, TaskId task, const Key& key) {
  GT_RETURN_IF_ERROR(session.Execute(
      R"(UPDATE tasks
         SET state = 'cached', reason = '',
             winner_id = (SELECT id FROM winners WHERE series = $3 AND row_count = $4 AND device = $5)
         WHERE job_id = $1 AND ordinal = $2)",
      {task.job, task.ordinal, key.series, key.rows, key.device}));
  return session.Execute("UPDATE jobs SET cached = cached + 1 WHERE id = $1", {task.job});
}

struct Lapse {
  int64_t lease = 0;
  std::string reason;
};

StatusOr<std::vector<Lapse>> LapsedLeases(SqlSession& session, const Queue::HasDied& has_died,
                                          bool expired_too) {
  GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
  std::vector<Lapse> lapses;
  GT_RETURN_IF_ERROR(
      session.Query("SELECT id, process, expires_at_ms FROM leases", {}, [&](const SqlRow& row) {
        if (has_died(std::string(row.Bytes(1)))) {
          lapses.push_back({row.Integer(0), "its server died"});
        } else if (expired_too && row.Integer(2) <= now) {
          lapses.push_back({row.Integer(0), "its server let the lease expire"});
        }
        return OkStatus();
      }));
  return lapses;
}

}  // namespace

StatusOr<std::optional<Lease>> Queue::Take(const LeaseHolder& holder, Duration term) {
  // An idle worker must not keep writers waiting.
  GT_ASSIGN_OR_RETURN(const std::vector<v1::TuneRequest> next, Peek(holder, 1));
  if (next.empty()) return std::nullopt;
  const auto take = [&](SqlSession& session) { return LeaseNext(session, holder, term); };
  return Transact(database_, take, Durability::kLazy);
}

StatusOr<std::vector<v1::TuneRequest>> Queue::Peek(const LeaseHolder& holder, int limit) {
  std::vector<v1::TuneRequest> requests;
  GT_RETURN_IF_ERROR(database_.Read([&](SqlSession& session) {
    GT_ASSIGN_OR_RETURN(std::vector<QueuedTask> tasks, NextTasks(session, holder, limit));
    for (QueuedTask& task : tasks) requests.push_back(std::move(task.request));
    return OkStatus();
  }));
  return requests;
}

StatusOr<bool> Queue::HasUnfinished(const LeaseHolder& holder) {
  bool found = false;
  GT_RETURN_IF_ERROR(Query(database_,
                           R"(SELECT 1 FROM jobs
                              WHERE device = $1 AND queued + running > 0
                                AND pinned_uuid IN ('', $2) AND $3 IN (0, id) AND kernel_level <= $4
                              LIMIT 1)",
                           {DeviceKey(holder.device), holder.device.uuid(), holder.only_job,
                            static_cast<int64_t>(holder.kernels)},
                           [&](const SqlRow&) {
                             found = true;
                             return OkStatus();
                           }));
  return found;
}

StatusOr<bool> Queue::Renew(int64_t lease, Duration term) {
  const auto renew = [&](SqlSession& session) -> StatusOr<bool> {
    GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
    GT_ASSIGN_OR_RETURN(
        const std::optional<int64_t> renewed,
        QueryInteger(session, "UPDATE leases SET expires_at_ms = $2 WHERE id = $1 RETURNING id",
                     {lease, now + term.count()}));
    return renewed.has_value();
  };
  return Transact(database_, renew, Durability::kLazy);
}

StatusOr<bool> Queue::Finish(int64_t lease, const Solution& solution,
                             std::chrono::microseconds time) {
  const auto finish = [&](SqlSession& session) {
    return EndLease(session, lease, [&](TaskId task) {
      return solution.is_new ? RecordSweep(session, task, solution, time.count())
                             : RecordCached(session, task, Key::Of(solution.winner));
    });
  };
  return Transact(database_, finish, solution.is_new ? Durability::kSynced : Durability::kLazy);
}

StatusOr<bool> Queue::Fail(int64_t lease, const std::string& reason, bool for_good) {
  return Transact(database_, [&](SqlSession& session) {
    return FailAttempt(session, lease, reason, for_good);
  });
}

StatusOr<bool> Queue::Release(int64_t lease) {
  return Transact(database_, [&](SqlSession& session) {
    return EndLease(session, lease, [&](TaskId task) { return Requeue(session, task); });
  });
}

StatusOr<int> Queue::Reclaim(const HasDied& has_died, bool expired_too) {
  std::vector<Lapse> lapses;
  const auto find = [&](SqlSession& session) {
    GT_ASSIGN_OR_RETURN(lapses, LapsedLeases(session, has_died, expired_too));
    return OkStatus();
  };
  GT_RETURN_IF_ERROR(database_.Read(find));
  if (lapses.empty()) return 0;
  GT_RETURN_IF_ERROR(database_.Write([&](SqlSession& session) {
    GT_RETURN_IF_ERROR(find(session));  // A lease may have been renewed since.
    for (const Lapse& lapse : lapses) {
      GT_RETURN_IF_ERROR(FailAttempt(session, lapse.lease, lapse.reason, false).status());
    }
    return OkStatus();
  }));
  return static_cast<int>(lapses.size());
}

Status Queue::Offer(std::span<const v1::Device> devices, Duration term) {
  const auto offer = [&](SqlSession& session) {
    GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
    for (const v1::Device& device : devices) {
      GT_RETURN_IF_ERROR(PutDevice(session, device, now + term.count()));
    }
    return OkStatus();
  };
  return database_.Write(offer, Durability::kLazy);
}

}  // namespace gemmtune
