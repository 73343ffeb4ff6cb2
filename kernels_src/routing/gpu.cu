// Sorts tokens by the experts that they pick. gpu.cc defines its macros.
//
// Picks are marked in a bitmap with a row for each expert and a bit for each token. The results are
// its set bits in order, so a pick's place is the number of bits before it, and the order is stable
// whichever thread marks first. Loops mostly run once, and are kept short by not unrolling them.
#include "kernels_src/routing/params.cuh"
#include "kernels_src/routing/picker.cuh"
#include "kernels_src/routing/scan.cuh"

namespace portable {

using namespace gemmtune::routing;
using Params = GpuParams;

// Marks the picks of the tokens from `first` to before `end`, in rows of `row_words` in shared
// memory. This is where a kernel waits for the one ahead.
DEVICE_FUNCTION void MarkPicks(const Params& params, u32 first, u32 end, u32 row_words) {
  const u32 threads = 1U << params.thread_bits;
  const u32 team = Thread() >> params.lane_bits;
  const auto row_of = [&](u32 token) {
    return params.scores + Least(token, end - 1) * params.pitch;
  };
  Picker<TYPE, VECTOR, VALUES, TOP_K> picker(params.lane_bits, params.experts);
  picker.PrefetchRow(row_of(first + team));
#pragma unroll 1
  for (u32 i = Thread(); i < u32(params.experts) * row_words; i += threads) SharedWords()[i] = 0;
  SyncBlock();
  PdlWait();

  const i32 valid = params.valid_tokens != nullptr ? *params.valid_tokens : end;
#pragma unroll 1
  for (u32 base = first; base < end; base += threads >> params.lane_bits) {
    const u32 token = base + team;
    u32 picks = picker.Pick(row_of(token));
    if (token >= end || i32(token) >= valid) continue;
    const u32 bit = token - first;
#pragma unroll 1
    for (; picks != 0; picks &= picks - 1) {
      const u32 expert = picker.ExpertOf(LowestBit(picks));
      if (expert < u32(params.expert_start) || expert >= u32(params.expert_end)) continue;
      AtomicOr(SharedWords()[expert * row_words + bit / kWordBits], 1U << bit % kWordBits);
    }
  }
  SyncBlock();
}

// Writes a word's picks to the results, and moves `place` past them.
DEVICE_FUNCTION void Emit(const Params& params, u32 bits, u32 expert, u32 first_token, u32& place) {
#pragma unroll 1
  for (; bits != 0; bits &= bits - 1, ++place) {
    params.expert_indices[place] = expert - params.expert_start;
    params.token_indices[place] = first_token + LowestBit(bits);
  }
}

DEVICE_FUNCTION void StoreTotals(const Params& params, u32 kept) {
  params.counts[params.experts] = params.tokens;
  params.counts[params.experts + 1] = kept;
}

// Scans the set bits of the words in shared memory, of which each thread has a run.
DEVICE_FUNCTION Scan<u32> ScanBits(const Params& params, const Run& run) {
  u32 bits = 0;
#pragma unroll 1
  for (u32 i = run.begin; i < run.end; ++i) bits += CountBits(SharedWords()[i]);
  return ScanBlock(bits, 1U << params.thread_bits);
}

// One block does it all, with the bitmap and then each expert's first place in shared memory.
PORTABLE_KERNEL shuffle_alone(const Params params) {
  PdlLaunchDependents();
  const u32 experts = params.experts;
  const u32 row_words = params.chunks;
  const Run run(experts * row_words, params.thread_bits);
  u32 expert = run.begin / row_words;
  u32 word = run.begin % row_words;
  MarkPicks(params, 0, params.tokens, row_words);

  const Scan<u32> scan = ScanBits(params, run);
  u32* const starts = SharedWords() + experts * row_words;
  u32 place = scan.before;
#pragma unroll 1
  for (u32 i = run.begin; i < run.end; ++i) {
    if (word == 0) starts[expert] = place;
    Emit(params, SharedWords()[i], expert, word * kWordBits, place);
    if (++word == row_words) {
      word = 0;
      ++expert;
    }
  }
  SyncBlock();
#pragma unroll 1
  for (u32 i = Thread(); i < experts; i += 1U << params.thread_bits) {
    params.counts[i] = (i + 1 < experts ? starts[i + 1] : scan.total) - starts[i];
  }
  if (Thread() == 0) StoreTotals(params, scan.total);
}

PORTABLE_KERNEL shuffle_clear(const Params params) {
  PdlLaunchDependents();
  PdlWait();
#pragma unroll 1
  for (u32 i = Thread(); i < params.experts; i += 1U << params.thread_bits) params.counts[i] = 0;
}

// A block for each chunk of tokens writes its column of the bitmap, zeros included.
PORTABLE_KERNEL shuffle_pick(const Params params) {
  PdlLaunchDependents();
  const u32 first = BlockX() * params.chunk;
  MarkPicks(params, first, Least<u32>(first + params.chunk, params.tokens), 1);

  const Run run(params.experts, params.thread_bits);
  u32 before = params.counters ? 0 : ScanBits(params, run).before;
#pragma unroll 1
  for (u32 expert = run.begin; expert < run.end; ++expert) {
    const u32 bits = SharedWords()[expert];
    params.entries[expert * params.chunks + BlockX()] = {bits, before};
    before += CountBits(bits);
    if (params.counters && bits != 0) AtomicAdd(params.counts[expert], CountBits(bits));
  }
}

// A block for each expert writes out its row of the bitmap.
PORTABLE_KERNEL shuffle_place(const Params params) {
  PdlLaunchDependents();
  const u32 expert = BlockX();
  const u32 threads = 1U << params.thread_bits;
  const Entry* const row = params.entries + expert * params.chunks;
  const Run run(params.chunks, params.thread_bits);
  PdlWait();

  u32 own = 0;
  u32 lower = 0;  // Picks of lower experts.
#pragma unroll 1
  for (u32 i = run.begin; i < run.end; ++i) {
    const Entry entry = row[i];
    own += CountBits(entry.bits);
    lower += entry.before;
  }
  if (params.counters) {
    lower = 0;
#pragma unroll 1
    for (u32 i = Thread(); i < expert; i += threads) lower += params.counts[i];
  }
  const Scan<u64> both = ScanBlock(u64{lower} << 32 | own, threads);
  const u32 start = both.total >> 32;
  const u32 count = both.total;

  u32 place = start + u32(both.before);
#pragma unroll 1
  for (u32 i = run.begin; i < run.end; ++i) {
    Emit(params, row[i].bits, expert, i * params.chunk, place);
  }
  if (Thread() != 0) return;
  if (!params.counters) params.counts[expert] = count;
  if (expert + 1 == params.experts) StoreTotals(params, start + count);
}

}  // namespace portable
