// What stream.cu and the host share.
#pragma once

#include "kernels_src/gemm/mx/params.cuh"

namespace gemmtune::mx::stream {

constexpr int kWarps = 8;

// Each of the lanes that share a row takes one block of it. That is a step along K.
constexpr int kStepBlocks = kRowLanes;

struct Params {
  Operands operands;
  // Each team of warps has `team_rows` of the weights, and the first `longer_teams` have one more.
  arg::Int team_rows;
  arg::Int longer_teams;
  arg::Int log2_split;       // A team has 2^log2_split warps, which take the steps in turn.
  arg::Int prefetch_blocks;  // This many MX blocks of each row go to L2 before the PDL wait.
};

}  // namespace gemmtune::mx::stream
