// What gemm.cu and the host share.
#pragma once

#include "kernels_src/device/gemm_params.cuh"

namespace gemmtune::ampere {

constexpr int kLeastStages = 3;

// The elements of a row that a thread stores together.
constexpr int kRun = 4;

// How an operand's rows reach shared memory, from the slowest way to the fastest.
enum class Loads {
  kElements,     // Loads go through registers.
  kWords,        // Each copy moves 4 bytes.
  kChunks,       // Each copy moves 16 bytes.
  kWholeChunks,  // The same, where no row ends inside one.
};

struct OwnParams {
  arg::Int stages;
  arg::Int split_k;
  arg::Int split_depth;  // Each K split but the last has this many elements, a multiple of block_k.
  arg::Int prefetch;     // This many steps of weights go to L2 before the PDL wait.
};

struct Params : GemmParams, OwnParams {};

}  // namespace gemmtune::ampere
