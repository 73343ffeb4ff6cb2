// What can run the calls of one series.
#pragma once

#include <cstdint>
#include <vector>

#include "client/runtime/executable.h"

namespace gemmtune {

// Best first.
enum class Standing {
  kWinner,   // A hit for the calls in its row range, and a fallback for others.
  kStandIn,  // It won a related problem, and is only a fallback.
  kLibrary,  // The vendor library's first choice, which was never timed.
};

struct Choice {
  const Executable* executable = nullptr;
  int64_t tuned_rows = 0;
  Standing standing = Standing::kWinner;
  // It is known to be no slower than the vendor's library, or the device is one that has none.
  bool compared = false;

  bool operator==(const Choice&) const = default;
};

// Immutable.
class Plans {
 public:
  Plans() = default;
  Plans(const std::vector<Choice>& choices, const Plans* previous);

  // The winner for this row count, else the nearest in its range whose plan holds, else null.
  const Choice* Hit(int64_t rows) const;

  // The nearest choice whose plan holds, with the library last, or null.
  const Choice* Fallback(int64_t rows) const;

  // What these replaced, or null.
  const Plans* previous() const { return previous_; }

 private:
  std::vector<Choice> winners_;  // By rows.
  std::vector<Choice> others_;
  const Plans* previous_ = nullptr;
};

}  // namespace gemmtune
