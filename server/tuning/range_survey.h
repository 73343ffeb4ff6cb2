// The candidates for the parts of a problem's row range, from which its alternates are chosen.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <stop_token>
#include <vector>

#include "server/compile/pool.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// It cuts the range into cells. A kernel is judged at a cell's last row, where it is slowest.
class RangeSurvey {
 public:
  // The key is a cell's last row, and the highest comes first. The tuned row count ends a cell too.
  using Shortlists = std::map<int64_t, std::vector<Candidate>, std::greater<>>;

  // In the background a model needs the cores, so nothing is done ahead or side by side.
  RangeSurvey(const Families& families, Target target, const v1::Scope& scope, bool background,
              std::stop_token stop);

  // Has the binaries of each cell's best candidates compiled, once compilers are free. A cell's
  // sweep may ask for no others, so that one cell after another does not wait for a compiler. It
  // returns before they are listed, and does nothing for a CPU, whose times the compilers would
  // disturb.
  void OrderAhead(CompilePool& pool, const Toolchain& toolchain);

  // The first call lists them, or waits for OrderAhead. Once the sweep is cancelled, the rest have
  // no candidates.
  const Shortlists& shortlists();

 private:
  // Fills the shortlists, and returns the sources that are worth compiling.
  std::vector<Source> List();

  const Families& families_;
  const Target target_;
  const v1::Scope& scope_;
  const bool background_;
  const std::stop_token stop_;
  Shortlists shortlists_;
  std::vector<SharedBuild> builds_;  // A build that nobody holds is cancelled.
  std::future<void> ordering_;       // It comes last, so that it ends first.
};

}  // namespace gemmtune
