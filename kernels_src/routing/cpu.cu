// index_shuffle as a counting sort. Each block takes a run of tokens: in one launch it makes and
// counts their picks, and in the next it puts them behind those of the blocks before it.
#include "kernels_src/device/cpu_share.cuh"
#include "kernels_src/routing/params.cuh"

constexpr int kType = IN_TYPE;
constexpr int kMostPicks = 16;

using Params = gemmtune::routing::CpuParams;

static bool Keeps(const Params& p, i64 expert) {
  return expert >= p.expert_start && expert < p.expert_end;
}

static Share TokensOf(const Params& p, const Block& block) {
  const i64 valid = p.valid_tokens == nullptr ? p.tokens : *p.valid_tokens;
  return Share::Of(valid < 0 ? 0 : valid < p.tokens ? valid : p.tokens, block);
}

// Ranks are in the order of the scores, with both zeros equal and all NaNs equal and highest.
DEVICE_FUNCTION i32 RankOf(float score) {
  const u32 bits = BitsOfFloat(score);
  const auto magnitude = static_cast<i32>(bits & ~kFloatSign);
  if (magnitude > static_cast<i32>(kFloatInfinity)) return kFloatNan;
  return bits & kFloatSign ? -magnitude : magnitude;
}

// Keeps the best so far in order. An expert passes only those that it beats, so ties stay in order.
static void PickExperts(const char* scores, i64 experts, i64 top_k, u16* picks) {
  constexpr i32 kBelowAll = -static_cast<i32>(kFloatNan);
  i32 ranks[kMostPicks];
  for (i32& rank : ranks) rank = kBelowAll;
  for (i64 expert = 0; expert < experts; ++expert) {
    const i32 rank = RankOf(LoadNumber<kType>(scores, expert));
    i64 place = top_k - 1;
    if (rank <= ranks[place]) continue;
    for (; place > 0 && rank > ranks[place - 1]; --place) {
      ranks[place] = ranks[place - 1];
      picks[place] = picks[place - 1];
    }
    ranks[place] = rank;
    picks[place] = static_cast<u16>(expert);
  }
}

extern "C" void cpu_shuffle_pick(const Params* params, const Block* block) {
  const Params p = *params;
  auto* const counts = static_cast<i32*>(block->scratch);
  __builtin_memset(counts, 0, p.experts * sizeof(i32));
  const Share tokens = TokensOf(p, *block);
  for (i64 token = tokens.first; token < tokens.end; ++token) {
    u16* const picks = p.picks + token * p.top_k;
    PickExperts(p.scores + token * p.pitch, p.experts, p.top_k, picks);
    for (i64 i = 0; i < p.top_k; ++i) counts[picks[i]] += Keeps(p, picks[i]);
  }
  __builtin_memcpy(p.block_counts + block->index[0] * p.experts, counts, p.experts * sizeof(i32));
}

extern "C" void cpu_shuffle_place(const Params* params, const Block* block) {
  const Params p = *params;
  const bool writes_counts = block->index[0] == 0;
  auto* const next_place = static_cast<i32*>(block->scratch);
  i32 kept = 0;
  for (i64 expert = 0; expert < p.experts; ++expert) {
    const i32 first = kept;
    for (i64 other = 0; other < block->count[0]; ++other) {
      if (other == block->index[0]) next_place[expert] = kept;
      kept += p.block_counts[other * p.experts + expert];
    }
    if (writes_counts) p.counts[expert] = kept - first;
  }
  if (writes_counts) {
    p.counts[p.experts] = static_cast<i32>(p.tokens);
    p.counts[p.experts + 1] = kept;
  }

  const Share tokens = TokensOf(p, *block);
  for (i64 token = tokens.first; token < tokens.end; ++token) {
    for (i64 i = 0; i < p.top_k; ++i) {
      const i64 expert = p.picks[token * p.top_k + i];
      if (!Keeps(p, expert)) continue;
      const i32 place = next_place[expert]++;
      p.expert_indices[place] = static_cast<i32>(expert - p.expert_start);
      p.token_indices[place] = static_cast<i32>(token);
    }
  }
}
