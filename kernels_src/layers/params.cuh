// What the steps of a layer and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::layers {

constexpr int kBlockThreads = 256;
constexpr int kRouteThreads = 1024;
constexpr int kRunElements = 8;  // A thread takes this many neighbours at a time.
constexpr int kHeldRuns = 4;     // A thread keeps this many of a token's runs in registers.

struct NormalizeParams {
  arg::Matrix tokens;
  arg::Ptr<const u8> weight;
  arg::Matrix out;
  arg::Int k;
  arg::Int eps;  // It holds the bits of a float.
  arg::Int threads;
};

// out = Gated(first, second), or else Activated(first) + second, where second may be absent.
struct FinishParams {
  arg::Matrix first;  // It is in the workspace.
  arg::Matrix second;
  arg::Matrix out;
  arg::Int rows;
  arg::Int columns;
  arg::Int gated;
  arg::Int first_is_f32;
  // These are added first. Experts have a row of each, and each row here then names its expert.
  arg::Ptr<const u8> first_bias;
  arg::Ptr<const u8> second_bias;
  arg::Ptr<const u32> row_experts;
  arg::Int experts;
};

// Each pick of an expert that exists has a row in the stacked GEMMs, which are sorted by expert.
struct Routing {
  arg::Ptr<const void> ids;
  arg::Int int32_ids;
  arg::Int picks;
  arg::Int top_k;
  arg::Int experts;
  arg::Ptr<i64> counts;
  arg::Ptr<i32> places;  // It holds each pick's row, or -1.
};

// The blocks sort stretches of the picks in a grid-stride loop.
struct RouteParams {
  Routing routing;
  arg::Int blocks;
  arg::Ptr<u32> block_counts;  // It has a row for each block, and a column for each expert.
  arg::Ptr<u32> row_experts;
};

struct GatherParams {
  Routing routing;
  arg::Matrix tokens;
  arg::Matrix rows;
  arg::Int columns;
  arg::Ptr<u32> row_experts;
};

struct CombineParams {
  Routing routing;
  arg::Matrix rows;
  arg::Ptr<const u8> bias;
  arg::Ptr<const void> shares;
  arg::Int half_shares;
  arg::Matrix out;
  arg::Int tokens;
  arg::Int columns;
};

}  // namespace gemmtune::layers
