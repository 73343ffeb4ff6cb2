// What the MX kernels and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::mx {

// A register of each lane covers a strip of rows. The tensor cores take two of weights at a time.
constexpr int kRowLanes = 4;
constexpr int kStripRows = 32 / kRowLanes;
constexpr int kTileStrips = 2;
constexpr int kTileRows = kTileStrips * kStripRows;

struct Operands {
  arg::Matrix a;
  arg::Matrix a_scale;
  arg::Matrix b;
  arg::Matrix b_scale;
  arg::Matrix out;
  arg::Int out_type;
  arg::Int m;
  arg::Int n;
  arg::Int k_blocks;
};

}  // namespace gemmtune::mx
