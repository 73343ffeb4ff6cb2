// One search for the winner of one problem on one device.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/compile/pool.h"
#include "server/measure/runner_process.h"
#include "server/tuning/candidate.h"
#include "server/tuning/finals.h"
#include "server/tuning/search.h"

namespace gemmtune {

// It knows no operation, family or vendor by name.
class Sweep {
 public:
  struct Setting {
    Target target;
    v1::Effort effort;
    bool across_range = false;
    Toolchain toolchain;
    CompilePool& pool;
    RunnerProcess& runner;  // The caller holds its device.
    std::stop_token stop;
    std::function<void(const v1::Progress&)> report;
    Urgency urgency = Urgency::kRequest;
    // The keys of the binaries that were compiled ahead for it. They count against the first wave's
    // allowance, which would otherwise be spent again while the device waits.
    std::set<std::string> compiled_ahead;
  };

  // The budget runs from here.
  Sweep(Setting setting, std::span<Candidate> candidates);
  ~Sweep() { setting_.runner.Release(); }

  // Gives every candidate its trial. The winner has all but its scope, sources and compiler.
  StatusOr<v1::Winner> Run();

 private:
  Status PrepareRunner();
  std::vector<std::string> MissingBinaries(const Candidate& candidate);

  Status Explore(Search& search);
  Status TryWave(std::span<Candidate* const> wave);
  Status Try(Candidate& candidate);

  Status RunFinals(Finals& finals);
  // These close the candidate if it fails.
  Status Confirm(Candidate& candidate);
  Status CheckRange(Candidate& candidate);
  v1::Winner Crown(const Candidate& candidate, const Finals& finals);

  StatusOr<wire::Measurement> Test(Candidate& candidate, wire::Test::Kind kind,
                                   const std::vector<int64_t>& rows = {});
  void Fail(Candidate& candidate, const wire::Measurement& measurement);

  // Whether work is to be left undone for want of time, which makes the winner partial. Never so
  // before a candidate is in the race.
  bool CutShort();
  double BestMicros() const;
  void Report(v1::Phase phase, int64_t done, int64_t total) const;

  Setting setting_;
  std::span<Candidate> candidates_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_;
  SharedBuild checking_kernels_;              // Null once the runner has them.
  std::map<std::string, SharedBuild> found_;  // What the pool had, by key. Null if nothing.
  int tried_ = 0;
  int chosen_ = 0;
  bool timed_again_ = false;  // There has been a round of the finals.
  bool partial_ = false;
};

}  // namespace gemmtune
