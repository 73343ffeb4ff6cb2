// The experts that tokens have picked, and the rows that those picks have.
#pragma once

#include "kernels_src/layers/block.cuh"

using namespace gemmtune::layers;

// It is Routing::experts for an id that is no expert's.
DEVICE_FUNCTION u32 ExpertOf(const Routing& routing, i64 pick) {
  const i64 id = routing.int32_ids ? static_cast<const i32*>(routing.ids)[pick]
                                   : static_cast<const i64*>(routing.ids)[pick];
  return id >= 0 && id < routing.experts ? id : routing.experts;
}

// A thread has the loads of this many of a token's picks in flight.
constexpr int kPicksAtOnce = 8;

// The rows of a token's picks, from the `first` on. Those past its last are -1.
struct PickedRows {
  i32 rows[kPicksAtOnce];

  DEVICE_FUNCTION PickedRows(const Routing& routing, i64 token, i32 first) {
    const i32* const places = routing.places + token * routing.top_k + first;
#pragma unroll
    for (int i = 0; i < kPicksAtOnce; ++i) rows[i] = first + i < routing.top_k ? places[i] : -1;
  }
};
