#include "server/tuning/candidate_validator.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "ops/names.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

bool Passed(const ipc::Measurement& measurement) {
  return measurement.status() == v1::TRIAL_STATUS_TIMED;
}

bool LacksMemory(const ipc::Measurement& measurement) {
  return measurement.status() == v1::TRIAL_STATUS_OVER_LIMIT;
}

void Fail(Candidate& candidate, const ipc::Measurement& measurement) {
  const v1::TrialStatus status = measurement.status();
  const bool routine = candidate.family->is_library() || LacksMemory(measurement);
  spdlog::log(routine ? spdlog::level::debug : spdlog::level::warn, "{}: {}: {}",
              candidate.Describe(), NameOf(status), measurement.reason());
  candidate.safe_to_time &= candidate.family->is_library();
  candidate.Close(status, measurement.reason());
}

// The fewest rows that a plan holds for, and both ends of what it holds for in the range of `rows`.
std::vector<int64_t> EdgeRows(int64_t rows, const v1::Rows& holds) {
  const int64_t step = std::max<int64_t>(holds.multiple(), 1);
  const int64_t least_in_range = std::max(RowRange::Of(rows).least, holds.least());
  const std::set<int64_t> edges = {RoundUp(holds.least(), step), RoundUp(least_in_range, step),
                                   holds.most() / step * step};
  return {edges.begin(), edges.end()};
}

}  // namespace

Status CandidateValidator::Try(Candidate& candidate) {
  if (across_range_ && candidate.plan.needs().rows().multiple() > 1) {
    candidate.Close(v1::TRIAL_STATUS_INDIVISIBLE, "it does not hold for every row count");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(const ipc::Measurement measurement, Test(candidate, ipc::Test::TRY));
  candidate.trial.set_error(measurement.error());
  candidate.digest = measurement.digest();
  candidate.first_micros = measurement.time_us();
  candidate.safe_to_time = measurement.time_us() > 0;
  if (!Passed(measurement)) {
    Fail(candidate, measurement);
    return OkStatus();
  }
  candidate.trial.set_status(v1::TRIAL_STATUS_TIMED);
  candidate.trial.set_time_us(measurement.time_us());
  candidate.trial.set_samples(1);
  return OkStatus();
}

StatusOr<std::optional<ipc::Measurement>> CandidateValidator::Sample(Candidate& candidate,
                                                                     bool sustained) {
  GT_ASSIGN_OR_RETURN(const ipc::Measurement sample,
                      Test(candidate, sustained ? ipc::Test::TIME_SUSTAINED : ipc::Test::TIME));
  if (Passed(sample)) return sample;
  candidate.safe_to_time = false;
  Fail(candidate, sample);
  return std::nullopt;
}

Status CandidateValidator::CheckRepeats(Candidate& candidate) {
  GT_ASSIGN_OR_RETURN(ipc::Measurement again, Test(candidate, ipc::Test::CHECK_DIRTY));
  if (Passed(again)) {
    if (again.digest() == candidate.digest) return OkStatus();
    again.set_status(v1::TRIAL_STATUS_WRONG_RESULT);
    again.set_reason("the same inputs gave other bits");
  }
  again.set_reason("after repeated launches: " + again.reason());
  Fail(candidate, again);
  return OkStatus();
}

Status CandidateValidator::CheckRange(Candidate& candidate) {
  const std::vector<int64_t> rows = EdgeRows(rows_, candidate.plan.needs().rows());
  GT_ASSIGN_OR_RETURN(const ipc::Measurement edges, Test(candidate, ipc::Test::CHECK_EDGES, rows));
  if (Passed(edges)) return OkStatus();
  if (across_range_ && LacksMemory(edges)) return absl::ResourceExhaustedError(edges.reason());
  if (!across_range_ && (!candidate.vouches_for_range || LacksMemory(edges))) {
    spdlog::debug("{} holds for {} rows only: {}", candidate.Describe(), rows_, edges.reason());
    return CheckOwnRows(candidate);
  }
  Fail(candidate, edges);
  return OkStatus();
}

Status CandidateValidator::CheckOwnRows(Candidate& candidate) {
  GT_ASSIGN_OR_RETURN(const ipc::Measurement edges,
                      Test(candidate, ipc::Test::CHECK_EDGES, {rows_}));
  if (Passed(edges) || LacksMemory(edges)) {
    Narrow(candidate);
  } else {
    Fail(candidate, edges);
  }
  return OkStatus();
}

void CandidateValidator::Narrow(Candidate& candidate) const {
  v1::Rows& holds = *candidate.plan.mutable_needs()->mutable_rows();
  holds.set_least(rows_);
  holds.set_most(rows_);
}

StatusOr<ipc::Measurement> CandidateValidator::Test(Candidate& candidate, ipc::Test::Kind kind,
                                                    const std::vector<int64_t>& rows) {
  const Clock::time_point start = Clock::now();
  ipc::Test test;
  test.set_kind(kind);
  test.set_id(static_cast<int>(&candidate - candidates_.data()));
  *test.mutable_plan() = candidate.plan;
  test.set_best_us(BestMicros(candidates_));
  test.set_known_us(candidate.first_micros);
  test.mutable_rows()->Add(rows.begin(), rows.end());
  std::vector<const v1::Binary*> binaries;
  binaries.reserve(candidate.builds.size());
  for (const SharedBuild& build : candidate.builds) binaries.push_back(&build->result()->binary);
  GT_ASSIGN_OR_RETURN(ipc::Measurement measurement, runner_.Test(test, binaries, stop_));
  candidate.had_accident |= measurement.accident();
  spdlog::trace("{} in {:.2f} ms gives {:.2f} us for {}", ipc::Test::Kind_Name(kind),
                SecondsSince(start) * 1e3, measurement.time_us(), candidate.Describe());
  return measurement;
}

}  // namespace gemmtune
