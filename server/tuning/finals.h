// Comparing the best few candidates fairly.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/tuning/candidate.h"

namespace gemmtune {

// The fastest few and the baselines take turns, so that a device that warms up, or is disturbed,
// treats them alike. A GPU at its power limit runs kernels equally fast that otherwise differ, so
// one that was clearly behind in the first round does not get another chance.
class Finals {
 public:
  enum Kind : uint8_t {
    kOrdinary,
    // These finals have fewer finalists and rounds, and no place for a baseline that is far behind.
    kBrief,
    // These finals are between the best baseline and the best candidate, if that leads it narrowly.
    // Otherwise the first round stands.
    kTieBreak,
    // These finals may bring a GPU to its power limit, and end once they have.
    kAtFullSpeed,
    // These finals bring a GPU to its power limit, where the kernel that needs the least energy is
    // the fastest. A sample is then the mean of a time there and the candidate's first, at full
    // speed, as a GPU in service sees both. Where the library's first choice may win, a finalist
    // that is behind it in either state may not.
    kSustained,
  };

  // The kind that suits a full sweep, whose best launch took `micros`.
  static Kind KindFor(const Target& target, double micros);

  // The same for a brief sweep.
  static Kind BriefKindFor(const Target& target, double micros);

  // Whether the winner of brief finals must also win sustained ones. Clusters of over two blocks
  // leave SMs idle. That may cost nothing at full speed, and a tenth once the clocks have fallen.
  static bool MayFadeAtThePowerLimit(const Target& target, const Candidate& winner);

  // At least one candidate must be in the race. The finalists were within the factor `reach` of the
  // best in the first round.
  Finals(std::span<Candidate> candidates, double reach, Kind kind = kOrdinary);

  bool sustained() const { return kind_ == kSustained; }

  // Those to time next, in order, or none at the end.
  std::vector<Candidate*> NextRound(double seconds_spent);

  void Add(const Candidate& candidate, double micros, double waited_micros);

  // Writes the medians into the trials, and returns the winner, or null if there must be
  // further finals. The others' times grow as the finalists' did since the first round, so that all
  // compare.
  Candidate* Conclude();

  // Its median, or failing that its first time. Zero if it cannot be timed.
  double TimeOf(const Candidate& candidate) const;

  // Whether its times varied widely, or other work had the device.
  bool IsNoisy(const Candidate& candidate) const;

 private:
  // Its quantiles need at least one value.
  struct Series {
    std::vector<double> ascending;

    void Add(double value);
    bool empty() const { return ascending.empty(); }
    int size() const { return static_cast<int>(ascending.size()); }
    double Quantile(double fraction) const;
    double Median() const { return Quantile(0.5); }
    double Spread() const { return (Quantile(0.75) - Quantile(0.25)) / Median(); }
  };

  struct Entrant {
    Candidate* candidate = nullptr;
    Series micros;
    int disturbed = 0;

    // Without samples it has the time of its trial.
    double Median() const;
    // A sample of sustained finals lies halfway between its first time and one at the power limit.
    double MedianAtTheLimit() const { return 2 * Median() - candidate->first_micros; }
  };

  struct Sample {
    Entrant* entrant;
    double micros;
    bool disturbed;
  };

  void AdmitTheFastest(double reach);
  void AdmitACloseCall();
  void CloseRound();
  void ScaleRound();
  void ScaleToTheMedianRound();
  // Those in the race with this many samples or more, by their medians.
  std::vector<const Entrant*> Standings(int samples) const;
  static Candidate* FirstToKeepUpWithTheLibrary(std::span<const Entrant* const> standings);
  bool IsOver(double seconds_spent) const;

  std::vector<Entrant> entrants_;
  std::vector<Candidate*> finalists_;
  Kind kind_;
  int rounds_ = 0;  // Those that only heat the device do not count.
  bool heating_ = false;
  bool clocks_fell_ = false;
  std::vector<Sample> round_;  // They are recorded when the round is over.
  // Each scaled round took this many times as long as its finalists had in their trials.
  Series slowdowns_;
  double slowdown_ = 0;  // The samples are scaled to this one.
};

}  // namespace gemmtune
