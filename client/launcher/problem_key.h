// The key under which a launcher keeps plans.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/status.h"
#include "gemmtune/gemmtune.h"
#include "gemmtune/v1/problem.pb.h"
#include "ops/gemm_spellings.h"

namespace gemmtune {

// A device, and a problem without its row count.
// A shuffle's `n` is its experts, and its `k` is top_k. A sum's merged extents after the first are
// `n`, `k`, `batches` and `fifth`, with ones for those that it lacks. The `fifth` of experts is
// top_k, and that of linears holds the second width and, above it, the third.
struct ProblemKey {
  // A flag of its own, beside those of gemmtune_problem.
  static constexpr uint32_t kFirstIsSummed = 1U << 31;

  int64_t n = 0;
  int64_t k = 0;
  int64_t batches = 0;
  int64_t fifth = 0;
  int32_t backend = 0;
  int32_t ordinal = 0;
  int32_t op = 0;
  int32_t dtype = 0;
  int32_t out_dtype = 0;
  int32_t layout = 0;
  uint32_t flags = 0;
  int32_t align_a = 0;
  int32_t align_b = 0;
  int32_t align_out = 0;
  int32_t activation = 0;
  int32_t weights = 0;
  int32_t group_size = 0;  // A whole row is given as its length.
  int32_t scale_dtype = 0;

  Grouping grouping() const {
    const GemmSpelling* const spelling = FindSpelling(op);
    return spelling == nullptr ? Grouping::kNone : spelling->grouping;
  }
  bool operator==(const ProblemKey& other) const {
    return std::memcmp(this, &other, sizeof(other)) == 0;
  }
};
static_assert(std::has_unique_object_representations_v<ProblemKey>, "keys are compared as bytes");

// The normalized problem. It makes the checks that Decode leaves out, which hold for a whole
// series. An extent of zero is read as one that the operation takes.
StatusOr<v1::Problem> ProblemOf(const ProblemKey& id, int64_t rows);

}  // namespace gemmtune
