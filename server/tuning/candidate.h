// One candidate of a request, and what its sweep has found out about it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels_src/framework/family.h"
#include "server/compile/pool.h"

namespace gemmtune {

// A longer launch sets the device's clocks itself, within its first trial.
constexpr double kSelfHeatingMicros = 10'000;

struct Candidate {
  const Family* family = nullptr;
  Config config;
  bool may_win = true;       // It is within the scope.
  bool is_baseline = false;  // It is the default, or the library's.
  bool is_rival = false;     // It is the built-in winner, in the sweep of a user's kernel.
  bool won_nearby = false;   // It is the winner of a similar problem.
  // Otherwise it is tried only if its binaries are there, or this sweep orders them for another.
  bool worth_compiling = true;
  // A wrong answer for another row count fails it, and does not just narrow its plan.
  bool vouches_for_range = true;
  v1::Trial trial;
  std::vector<SharedBuild> builds;

  // Set once it has been tried.
  v1::Plan plan;
  uint64_t digest = 0;
  double first_micros = 0;
  bool had_accident = false;  // An outside cause kept it from a test that it might have passed.
  bool safe_to_time = false;  // A library default that is merely inaccurate is safe too.

  bool open() const { return trial.status() == v1::TRIAL_STATUS_UNSPECIFIED; }
  bool in_the_race() const { return may_win && trial.status() == v1::TRIAL_STATUS_TIMED; }
  // The winner is compared with it, so a full sweep's finals time it however slow it is.
  bool is_compared() const { return safe_to_time && (is_baseline || is_rival); }
  bool built() const;

  void Close(v1::TrialStatus status, const std::string& reason);

  // "tiled block_m=64 stages=4".
  std::string Describe() const;
};

// The one that may win and has the winner's family and parameters, or null.
Candidate* CandidateOf(const v1::Winner& winner, std::span<Candidate> candidates);

// The least time of those in the race, or zero.
double BestMicros(std::span<const Candidate> candidates);

// Makes the plan of a candidate that is built, unless it has one, or closes it if a compiler
// failed. Returns whether it has a plan. Unless the family says otherwise, that holds from one row
// to the end of the problem's range.
bool CompletePlan(Candidate& candidate, const Target& target, const Toolchain& toolchain);

}  // namespace gemmtune
