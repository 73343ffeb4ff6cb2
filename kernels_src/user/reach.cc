#include "kernels_src/user/reach.h"

#include <algorithm>

#include "base/numbers.h"
#include "kernels_src/framework/plan_builder.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

// How far from the tuned row count others are tried. It cuts only ranges beyond 65,536 rows.
constexpr int64_t kFarthest = 16'384;

// The row counts from `least` to `most`, in steps of `step`.
struct Run {
  int64_t least = 0;
  int64_t most = 0;
  int64_t step = 1;

  int64_t size() const { return (most - least) / step + 1; }
};

// The longest part of `bounds` around `rows` in which `holds` does.
template <typename Predicate>
Run Grow(int64_t rows, const Run& bounds, const Predicate& holds) {
  Run run = {rows, rows, bounds.step};
  while (run.least - run.step >= bounds.least && holds(run.least - run.step)) run.least -= run.step;
  while (run.most + run.step <= bounds.most && holds(run.most + run.step)) run.most += run.step;
  return run;
}

// Formulas that are right at `rows`, and rise where and as `number` does in the run.
template <typename Number>
std::vector<v1::Integer> Guesses(int64_t rows, const Run& run, const Number& number) {
  std::vector<int64_t> before_rises;
  for (int64_t r = run.least; r < run.most; r += run.step) {
    if (number(r + run.step) > number(r)) before_rises.push_back(r);
  }
  if (before_rises.empty()) return {};
  std::ranges::stable_sort(before_rises, {}, [&](int64_t r) { return std::abs(r - rows); });
  const int64_t nearest = before_rises.front();
  const int64_t rise = number(nearest + run.step) - number(nearest);
  std::vector<int64_t> divisors = {nearest};
  if (before_rises.size() > 1) divisors.push_back(std::abs(before_rises[1] - nearest));

  std::vector<v1::Integer> guesses;
  const auto guess = [&](int64_t divisor, int64_t multiplier, int64_t right_at, int64_t cap) {
    int64_t risen = 0;
    if (__builtin_mul_overflow(CeilDiv(run.most, divisor), multiplier, &risen)) return;
    const int64_t addend = number(right_at) - CeilDiv(right_at, divisor) * multiplier;
    const v1::Integer formula = FromRows(divisor, multiplier, addend, cap);
    if (ValueAtRows(formula, rows) == number(rows)) guesses.push_back(formula);
  };
  for (const int64_t divisor : divisors) guess(divisor, rise, rows, 0);
  // A persistent kernel's grid rises until it fills the device, and its last rise is a short one.
  const int64_t first = std::ranges::min(before_rises);
  for (const int64_t divisor : divisors) {
    guess(divisor, number(first + run.step) - number(first), first, number(run.most));
  }
  return guesses;
}

// Narrows the run to where the formula that it returns is right.
template <typename Number>
v1::Integer Fit(int64_t rows, Run& run, const Number& number) {
  const Run bounds = run;
  v1::Integer best = Constant(number(rows));
  run = Grow(rows, bounds, [&](int64_t r) { return number(r) == number(rows); });
  for (const v1::Integer& guess : Guesses(rows, bounds, number)) {
    const Run right =
        Grow(rows, bounds, [&](int64_t r) { return number(r) == ValueAtRows(guess, r); });
    if (right.size() <= run.size()) continue;
    run = right;
    best = guess;
  }
  return best;
}

}  // namespace

int64_t ValueAtRows(const v1::Integer& formula, int64_t rows) {
  const int64_t steps =
      formula.has_rows() ? CeilDiv(rows, std::max<int64_t>(formula.divisor(), 1)) : 0;
  const int64_t value = steps * std::max<int64_t>(formula.multiplier(), 1) + formula.addend();
  return formula.cap() == 0 ? value : std::min(value, formula.cap());
}

Reach FindReach(int64_t rows, const NumbersAt& numbers_at) {
  const RowRange range = RowRange::Of(rows);
  const int64_t least = std::max(range.least, rows - kFarthest);
  const int64_t most = std::min(range.most, rows + kFarthest);
  std::vector<std::optional<std::vector<int64_t>>> table;
  table.reserve(most - least + 1);
  for (int64_t r = least; r <= most; ++r) table.push_back(numbers_at(r));

  Run run = {rows, rows};
  for (int64_t step = 1; step <= most - least; ++step) {
    if (rows % step != 0) continue;
    const Run possible =
        Grow(rows, {least, most, step}, [&](int64_t r) { return table[r - least].has_value(); });
    if (possible.size() > run.size()) run = possible;
  }

  Reach reach;
  for (size_t i = 0; i < table[rows - least]->size(); ++i) {
    reach.formulas.push_back(Fit(rows, run, [&](int64_t r) { return (*table[r - least])[i]; }));
  }
  reach.rows.set_least(run.least);
  reach.rows.set_most(run.most);
  reach.rows.set_multiple(run.step);
  return reach;
}

}  // namespace gemmtune
