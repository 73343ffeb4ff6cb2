// Shares out the rows of a batch of matrices among the threads of a one-dimensional grid. A row is
// cut into pieces, and a piece belongs to a power of two of neighbouring workers, its lanes. Each
// lane takes kEach vectors of it, a lane count apart. step.h is the host's side.
#pragma once

#include "kernels_src/device/wave.cuh"
#include "kernels_src/steps/params.cuh"

namespace steps {

using namespace portable;
using namespace gemmtune::steps;

struct Place {
  u64 matrix;  // Past the last one for a worker that is left over.
  u32 row;
  u32 vector;  // The first of the worker's, which may lie past the end of the row.
};

template <int kEach>
DEVICE_FUNCTION Place PlaceOf(u64 worker, u32 lanes, u32 rows, u32 vectors) {
  const int lane_bits = LowestBit(lanes);
  const u32 pieces = (vectors + lanes * kEach - 1) / kEach >> lane_bits;
  const u64 piece = worker >> lane_bits;
  const u64 line = piece / pieces;
  const u64 matrix = line / rows;
  const u32 lane = static_cast<u32>(worker) & (lanes - 1);
  return {matrix, static_cast<u32>(line - matrix * rows),
          static_cast<u32>(piece - line * pieces) * lanes * kEach + lane};
}

}  // namespace steps
