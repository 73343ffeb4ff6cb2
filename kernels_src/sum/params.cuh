// What the sum kernels and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::sums {

// A GPU's thread has this many loads in flight.
constexpr int kSumLoads = 8;

// Up to three dimensions, innermost first. The outermost needs no extent.
struct Digits {
  arg::Int count;  // All dimensions together have this many places.
  arg::Int extents[2];
  arg::Int strides[3];  // They are in elements.
};

struct GpuParams {
  arg::Ptr<const void> in;
  arg::Ptr<void> out;
  arg::Int elements;
  arg::Int run;     // The last dimension's extent.
  Digits kept;      // The targets.
  Digits summed;    // The vectors of one target.
  Digits edges;     // The places for its elements outside whole vectors.
  arg::Int blocks;  // The grid has this many along x.
  arg::Int thread_bits;
  arg::Int team_bits;
  arg::Int splits;
  arg::Int partial;      // Store floats, each split's after those of the one before.
  arg::Int prefetching;  // This many blocks along x may start early under PDL.
};

struct CpuParams {
  arg::Ptr<const char> x;
  arg::Ptr<char> out;
  arg::Ptr<float> parts;  // [splits, results], or null if there is one split.
  arg::Int extents[5];
  arg::Int rank;
  arg::Int first_summed;
  arg::Int block_n;
  arg::Int splits;
};

}  // namespace gemmtune::sums
