// The half of Queue that submitters use.

#include <limits>

#include "base/hash.h"
#include "db/queue.h"
#include "db/records.h"
#include "ops/names.h"

namespace gemmtune {
namespace {

constexpr double kMicrosInASecond = 1e6;

v1::JobState StateOf(const v1::TaskCounts& tasks) {
  if (tasks.running() > 0) return v1::JOB_STATE_RUNNING;
  if (tasks.queued() > 0) return v1::JOB_STATE_QUEUED;
  return tasks.cancelled() > 0 ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_DONE;
}

#define GT_JOB_COLUMNS                                                      \
  "id, job, queued, running, tuned, cached, failed, cancelled, tuning_us, " \
  "pace_us, submitted_at_ms, changed_at_ms"

Status ReadJob(const SqlRow& row, v1::Job& job) {
  GT_RETURN_IF_ERROR(Parse(row.Bytes(1), job));
  job.set_id(row.Integer(0));
  v1::TaskCounts& tasks = *job.mutable_tasks();
  const auto count = [&](int column) { return static_cast<int32_t>(row.Integer(column)); };
  tasks.set_queued(count(2));
  tasks.set_running(count(3));
  tasks.set_tuned(count(4));
  tasks.set_cached(count(5));
  tasks.set_failed(count(6));
  tasks.set_cancelled(count(7));
  const int left = tasks.queued() + tasks.running();
  tasks.set_total(left + tasks.tuned() + tasks.cached() + tasks.failed() + tasks.cancelled());
  job.set_state(StateOf(tasks));
  job.set_tuning_seconds(static_cast<double>(row.Integer(8)) / kMicrosInASecond);
  if (tasks.running() > 0) {
    const double pace = static_cast<double>(row.Integer(9)) / kMicrosInASecond;
    job.set_seconds_left(pace * left / tasks.running());
  }
  job.set_submitted_at_ms(row.Integer(10));
  if (left == 0) job.set_finished_at_ms(row.Integer(11));
  return OkStatus();
}

Status ReadTask(const SqlRow& row, v1::Task& task) {
  GT_RETURN_IF_ERROR(Parse(row.Bytes(1), task));
  GT_ASSIGN_OR_RETURN(const int state,
                      ParseName(*v1::TaskState_descriptor(), "a task's state", row.Bytes(2)));
  task.set_state(static_cast<v1::TaskState>(state));
  task.set_failures(static_cast<int32_t>(row.Integer(3)));
  task.set_reason(std::string(row.Bytes(4)));
  task.set_worker(std::string(row.Bytes(5)));
  return row.IsNull(6) ? OkStatus() : Parse(row.Bytes(6), *task.mutable_winner());
}

StatusOr<v1::Job> SelectJob(SqlSession& session, int64_t id) {
  std::optional<v1::Job> job;
  const auto read = [&](const SqlRow& row) { return ReadJob(row, job.emplace()); };
  if (id == 0) {
    GT_RETURN_IF_ERROR(session.Query(
        "SELECT " GT_JOB_COLUMNS " FROM jobs WHERE urgent = 0 ORDER BY id DESC LIMIT 1", {}, read));
    if (!job.has_value()) return absl::NotFoundError("the store has no jobs; `batch` makes one");
  } else {
    GT_RETURN_IF_ERROR(
        session.Query("SELECT " GT_JOB_COLUMNS " FROM jobs WHERE id = $1", {id}, read));
    if (!job.has_value()) return Error(StatusCode::kNotFound, "the store has no job {}", id);
  }
  return *std::move(job);
}

// A job as the tables take it. It is made before the transaction, which keeps other writers
// waiting.
struct NewJob {
  NewJob(const v1::Job& job, std::span<const v1::Task> given, const std::string& rule)
      : device(DeviceKey(job.device())),
        pinned_uuid(job.pinned() ? job.device().uuid() : ""),
        record(job.SerializeAsString()) {
    std::string all;
    const auto add = [&](const std::string& part) {
      all += fmt::format("{}:{}", part.size(), part);
    };
    add(pinned_uuid);
    add(job.effort().SerializeAsString());
    add(rule);
    for (const v1::Task& task : given) {
      tasks.push_back(task.SerializeAsString());
      if (rule.empty()) add(tasks.back());
    }
    digest = Sha256(all);
  }

  std::string device;
  std::string pinned_uuid;
  std::string record;
  std::vector<std::string> tasks;
  std::string digest;
  std::string kernel;
  KernelLevel kernel_level = KernelLevel::kBuiltIn;
};

StatusOr<v1::Job> InsertJob(SqlSession& session, const NewJob& job, bool urgent) {
  GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
  GT_ASSIGN_OR_RETURN(const std::optional<int64_t> id,
                      QueryInteger(session,
                                   R"(INSERT INTO jobs (digest, device, pinned_uuid, urgent, queued,
                                        submitted_at_ms, changed_at_ms, job, kernel, kernel_level)
                      VALUES ($1, $2, $3, $4, $5, $6, $6, $7, $8, $9) RETURNING id)",
                                   {job.digest, job.device, job.pinned_uuid, int64_t{urgent},
                                    int64_t{std::ssize(job.tasks)}, now, Blob{job.record},
                                    Blob{job.kernel}, static_cast<int64_t>(job.kernel_level)}));
  GT_RETURN_IF_ERROR(
      session.ExecuteEach("INSERT INTO tasks (job_id, ordinal, task) VALUES ($1, $2, $3)",
                          std::ssize(job.tasks), [&](int64_t i, SqlSession::Run run) {
                            return run({*id, i + 1, Blob{job.tasks[i]}});
                          }));
  return SelectJob(session, *id);
}

StatusOr<v1::SubmitJobResponse> InsertOrResume(Database& database, const NewJob& rows) {
  return Transact(database, [&](SqlSession& session) -> StatusOr<v1::SubmitJobResponse> {
    GT_ASSIGN_OR_RETURN(const std::optional<int64_t> same,
                        QueryInteger(session,
                                     R"(SELECT id FROM jobs
                        WHERE device = $1 AND urgent = 0 AND queued + running > 0 AND digest = $2
                        ORDER BY id LIMIT 1)",
                                     {rows.device, rows.digest}));
    v1::SubmitJobResponse response;
    response.set_resumed(same.has_value());
    GT_ASSIGN_OR_RETURN(*response.mutable_job(), same.has_value()
                                                     ? SelectJob(session, *same)
                                                     : InsertJob(session, rows, /*urgent=*/false));
    return response;
  });
}

}  // namespace

StatusOr<v1::SubmitJobResponse> Queue::Submit(const v1::Job& job, std::span<const v1::Task> tasks,
                                              const std::string& rule) {
  return InsertOrResume(database_, NewJob(job, tasks, rule));
}

StatusOr<v1::SubmitJobResponse> Queue::Submit(const v1::Job& job, std::span<const v1::Task> tasks,
                                              const v1::UserKernel& kernel) {
  NewJob rows(job, tasks, "");
  rows.kernel = kernel.SerializeAsString();
  rows.kernel_level = kernel.triton() ? KernelLevel::kTriton : KernelLevel::kUsers;
  return InsertOrResume(database_, rows);
}

StatusOr<v1::Job> Queue::SubmitUrgent(const v1::Job& job, const v1::Task& task) {
  const NewJob rows(job, {&task, 1}, "");
  return Transact(database_,
                  [&](SqlSession& session) { return InsertJob(session, rows, /*urgent=*/true); });
}

StatusOr<v1::Job> Queue::Get(int64_t id) {
  return Fetch(database_, [&](SqlSession& session) { return SelectJob(session, id); });
}

StatusOr<v1::Job> Queue::Cancel(int64_t id) {
  return Transact(database_, [&](SqlSession& session) -> StatusOr<v1::Job> {
    GT_ASSIGN_OR_RETURN(const v1::Job job, SelectJob(session, id));
    GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
    GT_RETURN_IF_ERROR(session.Execute("DELETE FROM leases WHERE job_id = $1", {job.id()}));
    GT_RETURN_IF_ERROR(session.Execute(
        "UPDATE tasks SET state = 'cancelled' WHERE job_id = $1 AND state IN ('queued', 'running')",
        {job.id()}));
    GT_RETURN_IF_ERROR(session.Execute(
        R"(UPDATE jobs
           SET cancelled = cancelled + queued + running, queued = 0, running = 0, changed_at_ms = $2
           WHERE id = $1 AND queued + running > 0)",
        {job.id(), now}));
    return SelectJob(session, job.id());
  });
}

StatusOr<v1::Job> Queue::Retry(int64_t id) {
  return Transact(database_, [&](SqlSession& session) -> StatusOr<v1::Job> {
    GT_ASSIGN_OR_RETURN(const v1::Job job, SelectJob(session, id));
    GT_RETURN_IF_ERROR(session.Execute(
        R"(UPDATE tasks SET state = 'queued', failures = 0, reason = ''
           WHERE job_id = $1 AND state IN ('failed', 'cancelled'))",
        {job.id()}));
    GT_RETURN_IF_ERROR(session.Execute(
        R"(UPDATE jobs
           SET queued = queued + failed + cancelled, failed = 0, cancelled = 0, next_ordinal = 1
           WHERE id = $1)",
        {job.id()}));
    return SelectJob(session, job.id());
  });
}

Status Queue::Remove(int64_t id) {
  return database_.Write(
      [&](SqlSession& session) { return session.Execute("DELETE FROM jobs WHERE id = $1", {id}); });
}

StatusOr<Page<v1::Job>> Queue::List(int64_t after, int limit) {
  return QueryPage<v1::Job>(
      database_,
      "SELECT " GT_JOB_COLUMNS " FROM jobs WHERE id < $1 AND urgent = 0 ORDER BY id DESC LIMIT $2",
      after == 0 ? std::numeric_limits<int64_t>::max() : after, limit, ReadJob);
}

StatusOr<Page<v1::Task>> Queue::ListTasks(int64_t job_id, v1::TaskState only, int64_t after,
                                          int limit) {
  return QueryPage<v1::Task>(database_,
                             R"(SELECT ordinal, task, state, failures, reason, worker, winner
                                FROM tasks LEFT JOIN winners ON id = winner_id
                                WHERE job_id = $3 AND ordinal > $1 AND $4 IN ('unspecified', state)
                                ORDER BY ordinal LIMIT $2)",
                             after, limit, ReadTask, job_id, NameOf(only));
}

StatusOr<v1::TaskCounts> Queue::Unfinished() {
  v1::TaskCounts tasks;
  GT_RETURN_IF_ERROR(
      Query(database_, "SELECT queued, running FROM jobs WHERE queued + running > 0", {},
            [&](const SqlRow& row) {
              tasks.set_queued(tasks.queued() + static_cast<int32_t>(row.Integer(0)));
              tasks.set_running(tasks.running() + static_cast<int32_t>(row.Integer(1)));
              return OkStatus();
            }));
  return tasks;
}

StatusOr<std::vector<v1::DeviceKind>> Queue::Kinds() {
  std::vector<v1::DeviceKind> kinds;
  GT_RETURN_IF_ERROR(database_.Read([&](SqlSession& session) {
    GT_ASSIGN_OR_RETURN(const int64_t now, session.NowMillis());
    return session.Query("SELECT online_until_ms, description FROM devices ORDER BY device", {},
                         [&](const SqlRow& row) {
                           v1::DeviceKind& kind = kinds.emplace_back();
                           kind.set_in_fleet(row.Integer(0) > 0);
                           kind.set_online(row.Integer(0) > now);
                           return Parse(row.Bytes(1), *kind.mutable_device());
                         });
  }));
  return kinds;
}

}  // namespace gemmtune
