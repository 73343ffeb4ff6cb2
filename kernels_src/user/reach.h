// A manifest's expressions may be anything, while a plan's numbers have one form. This finds the
// row counts at which the two agree, by trying each of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "gemmtune/v1/plan.pb.h"

namespace gemmtune {

// The numbers that a launch of so many rows needs, always as many, or nothing if there can be none.
using NumbersAt = std::function<std::optional<std::vector<int64_t>>(int64_t rows)>;

struct Reach {
  v1::Rows rows;
  // For each of those row counts, they give the numbers exactly.
  std::vector<v1::Integer> formulas;
};

// What one of those formulas gives. It never falls as the rows grow.
int64_t ValueAtRows(const v1::Integer& formula, int64_t rows);

// A run of row counts that has `rows` in it and stays within its range. `rows` must have numbers.
Reach FindReach(int64_t rows, const NumbersAt& numbers_at);

}  // namespace gemmtune
