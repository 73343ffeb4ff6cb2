// Compiling for sweeps that have not begun.
#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ops/key.h"
#include "server/compile/pool.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

// The binaries that were requested for one sweep. They are compiled while it is held.
struct HeadStart {
  Key sweep;
  std::set<std::string> keys;  // In the pool.
  std::vector<SharedBuild> builds;
};

// Safe to call from any thread.
class HeadStarts {
 public:
  explicit HeadStarts(CompilePool& pool) : pool_(pool) {}

  // Requests the binaries that the sweep's first wave lacks, unless it has a head start already.
  void Give(const Key& sweep, const Target& target, const Toolchain& toolchain,
            std::span<Candidate> candidates);

  // Hands over the sweep's head start, which is empty if it has none.
  HeadStart Claim(const Key& sweep);

 private:
  CompilePool& pool_;
  std::mutex mutex_;
  std::deque<HeadStart> given_;
};

}  // namespace gemmtune
