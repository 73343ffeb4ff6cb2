// Which candidates are worth trying.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/tuning/candidate.h"

namespace gemmtune {

struct SearchLimits {
  // The first wave: the candidates with the best estimates.
  int first_candidates = 0;
  int first_binaries = 0;  // That have to be compiled.
  double first_seconds = 0;

  // The climb: waves of the leaders' neighbours, for as long as the best time improves.
  int leaders = 0;
  int step_candidates = 0;
  int climb_binaries = 0;  // Over all steps.
  double climb_seconds = 0;

  // A wave has room for this many, however slow they are.
  int least_candidates = 0;
  // A binary is compiled only for a candidate whose estimate is within this factor of its family's
  // best (in the first wave) or its leader's (in the climb).
  double worth_compiling = 0;

  static SearchLimits For(const v1::Device& device, int compilers);
};

// It hands out waves of candidates, and reads their trials to choose the next.
class Search {
 public:
  using Wave = std::vector<Candidate*>;
  // The keys of a candidate's binaries that would have to be compiled.
  using MissingBinaries = std::function<std::vector<std::string>(const Candidate&)>;

  Search(std::span<Candidate> candidates, const SearchLimits& limits, bool exhaustive,
         MissingBinaries missing);

  // Most promising first, and empty at the end. The previous wave must have been tried. It does not
  // end with open candidates while none is in the race.
  Wave Next();

 private:
  struct Option {
    Candidate* candidate = nullptr;
    bool worth_compiling = true;
  };
  struct Room {
    int candidates = 0;
    int binaries = 0;
    double seconds = 0;
  };

  Wave FirstWave();
  Wave Climb(const Wave& leaders);
  Wave Leaders() const;
  Wave NeighboursOf(const Candidate& leader) const;

  // Takes from `options` in order as far as there is room, and leaves in `room` what is unused.
  Wave Take(const std::vector<Option>& options, double launch_micros, Room& room);

  SearchLimits limits_;
  bool exhaustive_;
  MissingBinaries missing_;
  std::vector<Option> ranked_;
  Room climb_room_;
  double best_micros_ = 0;  // Before the previous step.
};

}  // namespace gemmtune
