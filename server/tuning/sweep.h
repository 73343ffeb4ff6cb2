// One search for the winner of one problem on one device.
#pragma once

#include <functional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/compile/pool.h"
#include "server/measure/runner_process.h"
#include "server/tuning/binary_provider.h"
#include "server/tuning/candidate.h"
#include "server/tuning/candidate_validator.h"
#include "server/tuning/finals.h"
#include "server/tuning/search.h"

namespace gemmtune {

// It knows no operation, family or vendor by name.
class Sweep {
 public:
  struct Setting {
    Target target;
    v1::Effort effort;  // Its trial timeout is filled in.
    bool across_range = false;
    Toolchain toolchain;
    CompilePool& pool;
    Backlog& backlog;       // It takes the binaries that the sweep orders and does not wait for.
    RunnerProcess& runner;  // The caller holds its device, and releases it afterwards.
    std::stop_token stop;
    std::function<void(const v1::Progress&)> report;
    Urgency urgency = Urgency::kRequest;
    std::function<bool()> is_awaited;  // See RunnerProcess::Prepare.
    bool brief = false;                // It tries and times only a few, to find an alternate.
    // All the sweeps for one winner share these.
    Clock::time_point start = Clock::now();
    Clock::time_point deadline = Clock::time_point::max();

    bool Overdue() const { return Clock::now() >= deadline; }
  };

  Sweep(Setting setting, std::span<Candidate> candidates);

  // Gives every candidate its trial. The winner has all but its scope, sources and compiler.
  // `on_ordered` is called once the first binaries are on order.
  StatusOr<v1::Winner> Run(const std::function<void()>& on_ordered = [] {});

 private:
  Status PrepareRunner(const std::function<void()>& on_ordered);
  Status Explore();
  Status Try(Candidate& candidate);
  Status CorrectForDrift();
  Status RunFinals(Finals& finals);
  // The baselines of a brief sweep have won before, and passed a winner's checks across the range.
  // Returns the first that `best` does not clearly beat, or null.
  Candidate* IncumbentBeside(const Candidate& best) const;
  // Closes the candidate if it fails a winner's checks.
  Status Confirm(Candidate& candidate);
  v1::Winner MakeWinner(const Candidate& candidate, const Finals& finals);

  // Whether work is to be left undone for want of time, which makes the winner partial. Never so
  // before a candidate is in the race.
  bool CutShort();
  void Report(v1::Phase phase, int done, int total) const;

  Setting setting_;
  std::span<Candidate> candidates_;
  PoolBinaryProvider provider_;
  SearchLimits limits_;
  Search search_;
  CandidateValidator validator_;
  std::vector<Candidate*> tried_;  // These have had a trial since the last finals, in this order.
  bool timed_again_ = false;       // There has been a round of the finals.
  bool partial_ = false;
};

}  // namespace gemmtune
