// What the routing kernels and the host share.
#pragma once

#include "kernels_src/device/arguments.cuh"

namespace gemmtune::routing {

constexpr int kWordBits = 32;

// A word of the bitmap, for the chunk of tokens that one block of shuffle_pick takes.
struct alignas(8) Entry {
  u32 bits;
  u32 before;  // The chunk's picks of lower experts. Unused with counters.
};

struct GpuParams {
  arg::Ptr<const u8> scores;
  arg::Int pitch;
  arg::Ptr<const i32> valid_tokens;
  arg::Ptr<i32> counts;
  arg::Ptr<i32> expert_indices;
  arg::Ptr<i32> token_indices;
  arg::Ptr<Entry> entries;  // [experts, chunks]
  arg::Int tokens;
  arg::Int experts;
  arg::Int expert_start;
  arg::Int expert_end;
  arg::Int thread_bits;
  arg::Int lane_bits;
  arg::Int chunk;  // Tokens in a word.
  arg::Int chunks;
  arg::Int counters;  // The counts begin as zeros, and shuffle_pick adds to them.
};

struct CpuParams {
  arg::Ptr<const char> scores;
  arg::Int pitch;
  arg::Ptr<const i32> valid_tokens;  // It may be null.
  arg::Ptr<i32> counts;
  arg::Ptr<i32> expert_indices;
  arg::Ptr<i32> token_indices;
  arg::Ptr<i32> block_counts;  // [blocks, experts]
  arg::Ptr<u16> picks;         // [tokens, top_k]
  arg::Int tokens, experts, top_k;
  arg::Int expert_start, expert_end;
};

}  // namespace gemmtune::routing
