// The tests that a sweep puts a candidate to.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/status.h"
#include "server/measure/runner_process.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// Each test closes a candidate that fails it. An error is the sweep's.
class CandidateValidator {
 public:
  // `runner` must be prepared for the problem before the first test. With `across_range`, a plan
  // has to hold for the whole range of the problem's row count.
  CandidateValidator(RunnerProcess& runner, std::span<const Candidate> candidates, int64_t rows,
                     bool across_range, std::stop_token stop)
      : runner_(runner),
        candidates_(candidates),
        rows_(rows),
        across_range_(across_range),
        stop_(std::move(stop)) {}

  // Checks a candidate that has its plan, and gives it a first time.
  Status Try(Candidate& candidate);

  // Another time, from a longer run, or nothing if it fails.
  StatusOr<std::optional<ipc::Measurement>> Sample(Candidate& candidate, bool sustained);

  // Checks that many launches, with no clean-up between, give the bits that the first did.
  Status CheckRepeats(Candidate& candidate);

  // Checks it at the ends of its range of rows. A plan that may be narrowed is, where that fails.
  Status CheckRange(Candidate& candidate);

  // Checks it likewise at the rows that it was tuned for, and narrows it to those.
  Status CheckOwnRows(Candidate& candidate);

  // Leaves its plan holding only for the rows that it was tuned for.
  void Narrow(Candidate& candidate) const;

 private:
  StatusOr<ipc::Measurement> Test(Candidate& candidate, ipc::Test::Kind kind,
                                  const std::vector<int64_t>& rows = {});

  RunnerProcess& runner_;
  std::span<const Candidate> candidates_;
  int64_t rows_;
  bool across_range_;
  std::stop_token stop_;
};

}  // namespace gemmtune
