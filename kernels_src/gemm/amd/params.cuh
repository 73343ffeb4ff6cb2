// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/gemm_params.cuh"

namespace gemmtune::amd {

struct OwnParams {
  arg::Ptr<u8> parts;  // The workspace, where K is split.
  arg::Int split_k;
  arg::Int band;   // Blocks walk down this many tiles of tokens before they move along N.
  arg::Int units;  // Tiles times split_k. For groups it is the most that any counts could make.
  arg::Int blocks;
  arg::Int chiplets;
  arg::Int run;  // A chiplet takes this many units in a row.
};

struct Params : GemmParams, OwnParams {};

}  // namespace gemmtune::amd
