// Sums over any dimensions. gpu_plan.cc defines its macros.
//
// The last dimension is read in vectors. If it is summed (INNER), a vector's elements go into one
// result, and otherwise each goes into its own. A team of threads shares the terms of each result,
// and so do the `splits` blocks along y, whose partial sums a second launch adds up. No order of
// addition depends on timing.
#include "kernels_src/device/wave_vector.cuh"
#include "kernels_src/sum/digits.cuh"

namespace portable {

constexpr bool kInner = INNER;
constexpr int kVector = VECTOR;
// Vectors are aligned, and the last dimension is no multiple of them. If it is summed, each run of
// it has elements left over at its edges. If not, the input is a matrix, which is read folded: as a
// wider one with several of its rows in each.
constexpr bool kRagged = RAGGED;
// A thread's loads in flight are for one target, or for several where each has few terms.
constexpr int kTargets = TARGETS;
constexpr int kResults = kInner ? 1 : kVector;  // Each target has this many.

#if WIDE
using Index = u64;
#else
using Index = u32;
#endif
using Target = Place<Index, KEPT_DIGITS>;
using Term = Place<Index, SUMMED_DIGITS>;
using Terms = Vector<TYPE, kVector>;
using Element = Vector<TYPE, 1>;
using Results = float[kResults];

using Params = GpuParams;

DEVICE_FUNCTION const Storage<TYPE>* InputOf(const Params& params) {
  return static_cast<const Storage<TYPE>*>(params.in);
}

// A thread's place in its block. Neighbouring threads read neighbouring vectors.
struct TeamCoord {
  u32 teams;
  u32 team;
  u32 member;
  u32 nearest;  // The members of a team are this far apart,
  u32 span;     // within an aligned run of this many threads.

  DEVICE_FUNCTION explicit TeamCoord(const Params& params) {
    const int team_bits = params.team_bits;
    const int other_bits = params.thread_bits - team_bits;
    teams = 1U << other_bits;
    team = kInner ? Thread() >> team_bits : Thread() & (teams - 1);
    member = kInner ? Thread() & ((1U << team_bits) - 1) : Thread() >> other_bits;
    nearest = kInner ? 1 : teams;
    span = nearest << team_bits;
  }
};

// One thread's share of a tile: some of the terms of kTargets targets.
class Share {
 public:
  DEVICE_FUNCTION Share(const Params& params, const TeamCoord& coord, Index tile)
      : params_(params),
        coord_(coord),
        first_term_(params.summed, (BlockY() << params.team_bits) + coord.member),
        step_(params.summed, Index(params.splits) << params.team_bits) {
#pragma unroll
    for (int target = 0; target < kTargets; ++target) {
      targets_[target] = {params.kept, (tile * kTargets + target) * coord.teams + coord.team};
    }
  }

  DEVICE_FUNCTION void PrefetchFirstBatch() const {
    Term term = first_term_;
    ForBatch(term, [](int /*load*/, const void* address) { Prefetch(address); });
  }

  DEVICE_FUNCTION void AddUp() {
    if constexpr (kRagged && kInner) {
      AddVectorsAndEdges();
    } else {
      AddVectors();
      if constexpr (kRagged) AddEnd();
    }
  }

  // The block calls it together.
  DEVICE_FUNCTION void Store() {
#pragma unroll
    for (int target = 0; target < kTargets; ++target) {
      AddAcrossTeam(sums_[target]);
      const Index index = targets_[target].index;
      if (coord_.member != 0 || !targets_[target].IsIn(params_.kept)) continue;
      if (params_.partial) {
        StoreAs<kF32>(BlockY() * params_.kept.count + index, sums_[target]);
      } else {
        StoreAs<OUT_TYPE>(index, sums_[target]);
      }
    }
  }

 private:
  // Visits the next kSumLoads vectors that lie wholly in their run, or for a fold in the tensor.
  template <typename Visitor>
  DEVICE_FUNCTION void ForBatch(Term& term, Visitor visit) const {
#pragma unroll
    for (int load = 0; load < kSumLoads; ++load) {
      const Target& target = targets_[load % kTargets];
      Index first = target.offset + term.offset;
      bool whole = target.IsIn(params_.kept) && term.IsIn(params_.summed);
      if constexpr (kRagged && kInner) {
        const Index skipped = -first % kVector;
        first += skipped;
        whole &= skipped + (term.low + 1) * kVector <= Index(params_.run);
      } else if constexpr (kRagged) {
        whole &= first + kVector <= Index(params_.elements);
      }
      if (whole) visit(load, InputOf(params_) + first);
      if (load % kTargets == kTargets - 1) term.Advance(params_.summed, step_);
    }
  }

  // Adding the last vector first keeps the compiler from waiting for one before all have started.
  DEVICE_FUNCTION void AddVectors() {
    for (Term term = first_term_; term.IsIn(params_.summed);) {
      Terms terms[kSumLoads] = {};
      ForBatch(term, [&](int load, const void* address) { terms[load] = Terms::Load(address); });
#pragma unroll
      for (int i = kSumLoads * kVector - 1; i >= 0; --i) {
        sums_[i / kVector % kTargets][i % kResults] += terms[i / kVector][i % kVector];
      }
    }
  }

  // A run has kVector places for the elements before its whole vectors, and as many for those
  // after. An empty place gives zero.
  DEVICE_FUNCTION Element LoadEdge(const Target& target, const Term& edge) const {
    const Index begin = target.offset + edge.offset;
    const Index end = begin + Index(params_.run);
    const Index head_end = Least<Index>(begin + -begin % kVector, end);
    const Index tail_begin = Most<Index>(end - end % kVector, head_end);
    const bool head = edge.low < kVector;
    const Index index = (head ? begin : tail_begin) + edge.low % kVector;
    const bool filled =
        target.IsIn(params_.kept) && edge.IsIn(params_.edges) && index < (head ? head_end : end);
    return filled ? Element::Load(InputOf(params_) + index) : Element{};
  }

  // Most threads have one edge at most, and it is on its way while they add their vectors.
  DEVICE_FUNCTION void AddVectorsAndEdges() {
    Term edge(params_.edges, first_term_.index);
    Element early[kTargets];
#pragma unroll
    for (int i = 0; i < kTargets; ++i) early[i] = LoadEdge(targets_[i], edge);
    AddVectors();
#pragma unroll
    for (int i = 0; i < kTargets; ++i) sums_[i][0] += early[i][0];

    const Term step(params_.edges, step_.index);
    for (edge.Advance(params_.edges, step); edge.IsIn(params_.edges);) {
      Element later[kSumLoads];
#pragma unroll
      for (int load = 0; load < kSumLoads; ++load) {
        later[load] = LoadEdge(targets_[load % kTargets], edge);
        if (load % kTargets == kTargets - 1) edge.Advance(params_.edges, step);
      }
#pragma unroll
      for (int load = kSumLoads - 1; load >= 0; --load) sums_[load % kTargets][0] += later[load][0];
    }
  }

  // A folded matrix may end inside a vector, which one thread reads element by element.
  DEVICE_FUNCTION void AddEnd() {
    if (first_term_.index != 0) return;
    const int count = Index(params_.elements) % kVector;
    const Index first = params_.elements - count;
#pragma unroll
    for (int target = 0; target < kTargets; ++target) {
      if (targets_[target].offset != first % Index(params_.summed.strides[0])) continue;
#pragma unroll
      for (int i = 0; i < kResults - 1; ++i) {
        if (i < count) sums_[target][i] += Element::Load(InputOf(params_) + first + i)[0];
      }
    }
  }

  // Leaves the team's total with its first member.
  DEVICE_FUNCTION void AddAcrossTeam(Results& sums) const {
    u32 distance = coord_.nearest;
    for (; distance < Least<u32>(coord_.span, kWaveSize); distance *= 2) {
#pragma unroll
      for (float& sum : sums) sum += FromLaneAt(distance, sum);
    }
    if (distance == coord_.span) return;

    u32* const mine = SharedWords() + Thread();
    const u32 threads = 1U << params_.thread_bits;
    SyncBlock();  // Until then, some are still reading the previous target's.
#pragma unroll
    for (int i = 0; i < kResults; ++i) mine[i * threads] = BitsOfFloat(sums[i]);
    SyncBlock();
    if (coord_.member != 0) return;
#pragma unroll 4
    for (u32 other = distance; other < coord_.span; other += distance) {
#pragma unroll
      for (int i = 0; i < kResults; ++i) sums[i] += FloatOfBits(mine[i * threads + other]);
    }
  }

  template <int kType>
  DEVICE_FUNCTION void StoreAs(u64 index, const Results& sums) const {
    static_cast<Vector<kType, kResults>*>(params_.out)[index] = Vector<kType, kResults>::Of(sums);
  }

  const Params& params_;
  const TeamCoord& coord_;
  Term first_term_;
  Term step_;
  Target targets_[kTargets];
  Results sums_[kTargets] = {};
};

PORTABLE_KERNEL portable_sum(const Params params) {
  PdlLaunchDependents();
  const TeamCoord coord(params);
  if (BlockX() < params.prefetching) Share(params, coord, BlockX()).PrefetchFirstBatch();
  PdlWait();

  for (Index tile = BlockX(); tile * kTargets * coord.teams < Index(params.kept.count);
       tile += params.blocks) {
    Share share(params, coord, tile);
    share.AddUp();
    share.Store();
  }
}

}  // namespace portable
