#include "client/report/gather.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "client/rpc/paging.h"
#include "ops/key.h"
#include "ops/names.h"

namespace gemmtune {
namespace {

template <typename Visit>
Status ForEachTask(Connection& connection, const v1::Job& job, const Visit& visit) {
  v1::ListTasksRequest request;
  request.set_job_id(job.id());
  return ForEachPage(connection, &Connection::ListTasks, request, [&](v1::ListTasksResponse& page) {
    for (v1::Task& task : *page.mutable_tasks()) visit(task);
    return OkStatus();
  });
}

using SortableKey = std::tuple<std::string, std::string, int64_t>;

SortableKey Sortable(const Key& key) { return {key.series, key.device, key.rows}; }

StatusOr<std::map<SortableKey, int64_t>> CountsOfJobs(Connection& connection) {
  std::map<SortableKey, int64_t> counts;
  const auto note_jobs = [&](const v1::ListJobsResponse& page) {
    for (const v1::Job& job : page.jobs()) {
      GT_RETURN_IF_ERROR(ForEachTask(connection, job, [&](const v1::Task& task) {
        int64_t& count = counts[Sortable(Key::Of(job.device(), task.problem(), task.scope()))];
        count = std::max(count, task.count());
      }));
    }
    return OkStatus();
  };
  GT_RETURN_IF_ERROR(
      ForEachPage(connection, &Connection::ListJobs, v1::ListJobsRequest(), note_jobs));
  return counts;
}

}  // namespace

StatusOr<std::vector<v1::Winner>> AllWinners(Connection& connection) {
  std::vector<v1::Winner> winners;
  const auto keep = [&](v1::ListWinnersResponse& page) {
    for (v1::Winner& winner : *page.mutable_winners()) {
      winner.clear_plan();
      winners.push_back(std::move(winner));
    }
    return OkStatus();
  };
  GT_RETURN_IF_ERROR(
      ForEachPage(connection, &Connection::ListWinners, v1::ListWinnersRequest(), keep));
  return winners;
}

StatusOr<Findings> GatherStore(Connection& connection) {
  GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> winners, AllWinners(connection));
  GT_ASSIGN_OR_RETURN(const auto counts, CountsOfJobs(connection));
  Findings findings = {
      .title = "Every stored winner",
      .counts = counts.empty()
                    ? "Each problem counts once."
                    : "A problem has the largest count that a job gave it, and otherwise 1."};
  for (v1::Winner& winner : winners) {
    const auto asked = counts.find(Sortable(Key::Of(winner)));
    findings.tuned.push_back({std::move(winner), asked == counts.end() ? 1 : asked->second});
  }
  return findings;
}

StatusOr<Findings> GatherJob(Connection& connection, int64_t id) {
  v1::JobRequest request;
  request.set_id(id);
  GT_ASSIGN_OR_RETURN(const v1::Job job, connection.GetJob(request));
  Findings findings = {.title = job.name().empty() ? fmt::format("Job {}", job.id()) : job.name(),
                       .counts = fmt::format("The counts are those of job {}.", job.id())};
  GT_RETURN_IF_ERROR(ForEachTask(connection, job, [&](v1::Task& task) {
    if (task.has_winner()) {
      findings.tuned.push_back({std::move(*task.mutable_winner()), task.count()});
      return;
    }
    const std::string reason =
        NameOf(task.state()) + (task.reason().empty() ? "" : ": " + task.reason());
    findings.untuned.push_back({task.problem(), job.device(), task.scope(), task.count(), reason});
  }));
  return findings;
}

StatusOr<Findings> GatherWorkload(Connection& connection, const std::string& name,
                                  const Workload& workload) {
  const std::vector<CountedProblem>& problems = workload.problems;
  GT_ASSIGN_OR_RETURN(const std::vector<v1::Winner> winners, AllWinners(connection));
  std::map<std::string, size_t> indices;
  for (size_t i = 0; i < problems.size(); ++i) indices[problems[i].problem.SerializeAsString()] = i;

  // For each kind of device and scope, the winners by their problem's index.
  std::map<std::pair<std::string, std::string>, std::map<size_t, const v1::Winner*>> sections;
  for (const v1::Winner& winner : winners) {
    const auto index = indices.find(winner.problem().SerializeAsString());
    if (index == indices.end()) continue;
    sections[{DeviceKey(winner.device()), winner.scope().SerializeAsString()}][index->second] =
        &winner;
  }
  if (sections.empty()) sections.emplace();

  Findings findings = {.title = name, .counts = "The counts are those of the workload's file."};
  for (const LeftOut& rows : workload.left_out) {
    findings.counts += fmt::format(" Left out for want of an operation: {} ({}).",
                                   Printable(rows.kind, 200), rows.count);
  }
  for (const auto& [key, found] : sections) {
    const v1::Winner& any = found.empty() ? v1::Winner::default_instance() : *found.begin()->second;
    for (size_t i = 0; i < problems.size(); ++i) {
      if (found.contains(i)) {
        findings.tuned.push_back({*found.at(i), problems[i].count});
      } else {
        findings.untuned.push_back(
            {problems[i].problem, any.device(), any.scope(), problems[i].count, "not tuned"});
      }
    }
  }
  return findings;
}

StatusOr<std::vector<v1::Trial>> GatherTrials(Connection& connection, const v1::Winner& winner) {
  v1::ListTrialsRequest request;
  *request.mutable_problem() = winner.problem();
  *request.mutable_device() = winner.device();
  *request.mutable_scope() = winner.scope();
  GT_ASSIGN_OR_RETURN(v1::ListTrialsResponse response, connection.ListTrials(request));
  auto& trials = *response.mutable_trials();
  return std::vector(std::move_iterator(trials.begin()), std::move_iterator(trials.end()));
}

}  // namespace gemmtune
