// A call of the C API, in the runtime's terms.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/status.h"
#include "client/runtime/call.h"
#include "client/runtime/devices.h"
#include "gemmtune/gemmtune.h"
#include "gemmtune/v1/problem.pb.h"

namespace gemmtune {

// A device, and a problem without its row count. It is compared as bytes.
// A shuffle's `n` is its experts, and its `k` is top_k. A sum's merged extents after the first are
// `n`, `k`, `batches` and `fifth`, with ones for those that it lacks.
struct SeriesId {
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

  bool operator==(const SeriesId& other) const {
    return std::memcmp(this, &other, sizeof(*this)) == 0;
  }
};
static_assert(std::has_unique_object_representations_v<SeriesId>);

struct Request {
  SeriesId id;
  Call call;
  bool latest_plan_only = false;
  bool compared_only = false;
  // For a shuffle or a sum of no elements, which has no rows: the zeros that are its result.
  int64_t zero_bytes = 0;

  bool has_result() const { return call.rows > 0 && id.n > 0; }
  DeviceId device() const { return {static_cast<v1::Backend>(id.backend), id.ordinal}; }
};

// A query looks only at the alignment of pointers, so there any of them may be null.
enum class Purpose { kLaunch, kQuery };

// Fills in the defaults, and checks extents, strides and pointers. It does not allocate.
Status Decode(const gemmtune_problem& problem, const gemmtune_operands& operands, Purpose purpose,
              Request& request);

// The normalized problem. It makes the checks that Decode leaves out, which hold for a whole
// series. An extent of zero is read as one that the operation takes.
StatusOr<v1::Problem> ProblemOf(const SeriesId& id, int64_t rows);

}  // namespace gemmtune
