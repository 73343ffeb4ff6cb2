// Comparing the best few candidates fairly.
#pragma once

#include <span>
#include <vector>

#include "server/tuning/candidate.h"

namespace gemmtune {

// The fastest few and the baselines take turns, so that a device that warms up, or is disturbed,
// treats them alike.
class Finals {
 public:
  // At least one candidate must be in the race.
  explicit Finals(std::span<Candidate> candidates);

  // Those to time next, in order, or none once the difference is clear or the time is up.
  std::vector<Candidate*> NextRound(double seconds_spent);

  void Add(const Candidate& candidate, double micros, double waited_micros);

  // Writes the medians into the trials, and returns the fastest that is still in the race, or null.
  Candidate* Conclude();

  // Its median, or failing that its first time. Zero if it is no finalist, or has failed.
  double TimeOf(const Candidate& candidate) const;

  // Whether its times varied widely, or other work had the device.
  bool IsNoisy(const Candidate& candidate) const;

 private:
  struct Finalist {
    Candidate* candidate = nullptr;
    std::vector<double> micros;  // Ascending.
    int disturbed = 0;

    double Quantile(double fraction) const;
    double Spread() const { return (Quantile(0.75) - Quantile(0.25)) / Quantile(0.5); }
  };

  // Those in the race, by their medians.
  std::vector<const Finalist*> Standings() const;
  bool IsClear() const;

  std::vector<Finalist> finalists_;
  int rounds_ = 0;
};

}  // namespace gemmtune
