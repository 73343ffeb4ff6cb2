// What the CPU's GEMM kernels and the host share.
#pragma once

#include "kernels_src/device/gemm_params.cuh"
#include "kernels_src/device/sections.cuh"

namespace gemmtune::cpu {

struct OwnParams {
  arg::Int grouping;
  arg::Int block_m, block_n, block_k;
  // With split-K, this holds the fp32 partials: M rows for each GEMM, for each split.
  arg::Operand parts;
  arg::Int split_k;
};

struct Params : GemmParams, OwnParams {};

struct QuantizedParams : Params {
  Sections<arg::Int> sections;
};

}  // namespace gemmtune::cpu
