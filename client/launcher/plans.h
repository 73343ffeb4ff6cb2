// What can run the calls of one series.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

#include "ops/row_range.h"
#include "ops/sum.h"
#include "runtime/executable.h"

namespace gemmtune {

// Best first.
enum class PlanRank {
  kWinner,  // A hit for the calls in its row range, and a fallback for others.
  // The same where no kWinner holds. It won the same computation under another key: with or
  // without constant weights, or without a vendor's library that this process does not have.
  kCounterpart,
  kStandIn,  // It won a related problem, and is only a fallback.
  kLibrary,  // The vendor library's first choice, which was never timed.
};

struct Choice {
  const Executable* executable = nullptr;
  int64_t tuned_rows = 0;
  PlanRank rank = PlanRank::kWinner;
  // It was timed against the vendor's library, or the device is one that has none.
  bool compared = false;
  // It was tuned on this kind of device, but its timing was noisy or its search was cut short.
  bool provisional = false;
  // The executable's, which is a cache miss further away.
  Formula workspace_bytes;

  // Whether tuning the series' own key again is not expected to do better.
  bool IsFinal() const { return rank == PlanRank::kWinner && !provisional; }

  bool operator==(const Choice& other) const {
    return std::tie(executable, tuned_rows, rank, compared, provisional) ==
           std::tie(other.executable, other.tuned_rows, other.rank, other.compared,
                    other.provisional);
  }
};

// The ranges that come before that of `rows`. Each spans the counts that share their two leading
// bits.
constexpr int RangeIndex(int64_t rows) {
  const auto below = static_cast<uint64_t>(rows - 1);
  const int shift = std::bit_width(below | 31) - 2;
  return 2 * (shift - 3) + static_cast<int>(below >> shift);
}

// Immutable.
class Plans {
 public:
  static constexpr int64_t kMostRows = Reduction::kMostElements;

  Plans() = default;
  // Row counts, here and below, are from 1 to kMostRows.
  Plans(std::vector<Choice> choices, const Plans* previous);

  // The winner for this row count, else the nearest in its range whose plan holds, else null.
  const Choice* Hit(int64_t rows) const;

  // The nearest choice whose plan holds, with the library last, or null.
  const Choice* Fallback(int64_t rows) const;

  const std::vector<Choice>& choices() const { return choices_; }

  // What these replaced, or null.
  const Plans* previous() const { return previous_; }

 private:
  // A winner, with a copy of what a hit must know of its plan.
  struct Entry {
    Choice choice;
    RowRange holds_for;  // It lies within the range that it was tuned in.
    int64_t multiple = 0;

    bool Serves(int64_t rows) const {
      return holds_for.Contains(rows) && (multiple <= 1 || rows % multiple == 0);
    }
  };

  // Adds the choices of one standing, except those whose calls one of a better standing serves.
  void AddEntries(PlanRank rank);

  std::vector<Entry> winners_;  // They are sorted by rows.
  // Each range's winners start at this index.
  std::array<uint32_t, RangeIndex(kMostRows) + 2> first_of_range_{};
  std::vector<Choice> choices_;
  const Plans* previous_ = nullptr;
};

}  // namespace gemmtune
