// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::amd {

struct Params {
  arg::Operand a;
  arg::Operand b;
  arg::Operand out;
  arg::Operand a_scale;
  arg::Operand b_scale;
  arg::Ptr<const u8> bias;
  arg::Ptr<const u8> row_counts;
  arg::Ptr<u8> parts;  // The workspace, where K is split.
  arg::Int m;
  arg::Int n;
  arg::Int k;
  arg::Int groups;  // A batched GEMM has its batch size here.
  arg::Int zero_unused_rows;

  arg::Int split_k;
  arg::Int band;   // Blocks walk down this many tiles of tokens before they move along N.
  arg::Int units;  // Tiles times split_k. For groups it is the most that any counts could make.
  arg::Int blocks;
  arg::Int chiplets;
  arg::Int run;  // A chiplet takes this many units in a row.
};

}  // namespace gemmtune::amd
