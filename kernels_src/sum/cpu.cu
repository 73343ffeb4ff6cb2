// A sum over any dimensions. Blocks share out the results along x, and the terms of each along y.
// Vectors run along the innermost dimension, whether that is summed or kept.
#include "kernels_src/device/cpu_share.cuh"
#include "kernels_src/device/cpu_vector.cuh"
#include "kernels_src/sum/params.cuh"

constexpr int kType = IN_TYPE;

// So many terms are added up apart before they join a total, which keeps long sums accurate.
constexpr i64 kBatch = 4096;

struct Params : gemmtune::sums::CpuParams {
  bool IsSummed(i64 dimension) const { return (dimension % 2 == 0) == (first_summed != 0); }
  i64 inner() const { return extents[rank - 1]; }
};

// Steps through the summed dimensions or the kept ones, less the innermost. There are at most two.
class Walk {
 public:
  Walk(const Params& p, bool summed) {
    i64 stride = p.inner() * kBytesOf<kType>;
    for (i64 d = p.rank - 2, found = 0; d >= 0; stride *= p.extents[d--]) {
      if (p.IsSummed(d) != summed) continue;
      extents_[found] = p.extents[d];
      strides_[found++] = stride;
    }
  }

  i64 steps() const { return extents_[0] * extents_[1]; }
  i64 bytes() const { return near_ * strides_[0] + far_ * strides_[1]; }

  Walk At(i64 step) const {
    Walk walk = *this;
    walk.near_ = step % extents_[0];
    walk.far_ = step / extents_[0];
    return walk;
  }

  void Next() {
    if (++near_ < extents_[0]) return;
    near_ = 0;
    ++far_;
  }

 private:
  i64 extents_[2] = {1, 1};
  i64 strides_[2] = {0, 0};
  i64 near_ = 0;
  i64 far_ = 0;
};

static i64 ResultsOf(const Params& p) {
  return Walk(p, false).steps() * (p.IsSummed(p.rank - 1) ? 1 : p.inner());
}

// A block's sums go here.
struct Sink {
  char* out;
  float* part;

  Sink(const Params& p, const Block& block)
      : out(p.out), part(p.splits > 1 ? p.parts + block.index[1] * ResultsOf(p) : nullptr) {}

  DEVICE_FUNCTION void Put(i64 result, float sum) const {
    if (part != nullptr) {
      part[result] = sum;
    } else {
      StoreNumber<kType>(out, result, sum);
    }
  }
};

DEVICE_FUNCTION float SumOfRun(const char* run, i64 count) {
  constexpr i64 kVectorBytes = kLanes * kBytesOf<kType>;
  float sum = 0;
  if (count >= kLanes) {
    Floats sums[4] = {};
    for (; count >= 4 * kLanes; count -= 4 * kLanes, run += 4 * kVectorBytes) {
      for (int i = 0; i < 4; ++i) sums[i] += Load<kType>(run + i * kVectorBytes);
    }
    for (; count >= kLanes; count -= kLanes, run += kVectorBytes) sums[0] += Load<kType>(run);
    sum = SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  for (i64 i = 0; i < count; ++i) sum += LoadNumber<kType>(run, i);
  return sum;
}

// The innermost dimension is summed, so the terms of a result lie in runs.
static void SumRuns(const Params& p, const Block& block) {
  const i64 length = p.inner();
  const Walk kept(p, false);
  const Walk summed(p, true);
  const Share results = Share::Of(kept.steps(), block, 0);
  const Share terms = Share::Of(summed.steps() * length, block, 1);
  const Walk first_run = summed.At(terms.first / length);
  const i64 first_place = terms.first % length;
  const Sink sink(p, block);
  Walk origin = kept.At(results.first);
  for (i64 result = results.first; result < results.end; ++result, origin.Next()) {
    Walk run = first_run;
    float total = 0;
    for (i64 place = first_place, left = terms.end - terms.first; left > 0;) {
      float batch = 0;
      for (i64 room = Min(left, kBatch), count = 0; room > 0; room -= count, left -= count) {
        count = Min(length - place, room);
        batch += SumOfRun(p.x + origin.bytes() + run.bytes() + place * kBytesOf<kType>, count);
        place += count;
        if (place < length) continue;
        place = 0;
        run.Next();
      }
      total += batch;
    }
    sink.Put(result, total);
  }
}

DEVICE_FUNCTION void AddRow(const char* row, i64 width, float* sums) {
  i64 i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    Write(sums + i, Load<kF32>(sums + i) + Load<kType>(row + i * kBytesOf<kType>));
  }
  for (; i < width; ++i) sums[i] += LoadNumber<kType>(row, i);
}

// The innermost dimension is kept, so strips of up to block_n results are added up row by row.
static void SumRows(const Params& p, const Block& block) {
  const i64 across = CeilDiv(p.inner(), p.block_n);
  const Walk kept(p, false);
  const Walk summed(p, true);
  const Share strips = Share::Of(kept.steps() * across, block, 0);
  const Share terms = Share::Of(summed.steps(), block, 1);
  const Sink sink(p, block);
  float* const totals = static_cast<float*>(block.scratch);
  float* const batch = totals + p.block_n;
  for (i64 strip = strips.first; strip < strips.end; ++strip) {
    const i64 line = strip / across;
    const i64 column = strip % across * p.block_n;
    const i64 width = Min(p.inner() - column, p.block_n);
    const char* const origin = p.x + kept.At(line).bytes() + column * kBytesOf<kType>;
    Walk row = summed.At(terms.first);
    __builtin_memset(totals, 0, width * sizeof(float));
    for (i64 term = terms.first; term < terms.end;) {
      __builtin_memset(batch, 0, width * sizeof(float));
      for (const i64 end = Min(term + kBatch, terms.end); term < end; ++term, row.Next()) {
        AddRow(origin + row.bytes(), width, batch);
      }
      for (i64 i = 0; i < width; ++i) totals[i] += batch[i];
    }
    for (i64 i = 0; i < width; ++i) sink.Put(line * p.inner() + column + i, totals[i]);
  }
}

extern "C" void cpu_sum(const Params* params, const Block* block) {
  const Params p = *params;
  if (p.IsSummed(p.rank - 1)) return SumRuns(p, *block);
  SumRows(p, *block);
}

extern "C" void cpu_sum_reduce_partials(const Params* params, const Block* /*block*/) {
  const Params p = *params;
  const i64 results = ResultsOf(p);
  for (i64 result = 0; result < results; ++result) {
    float total = 0;
    for (i64 split = 0; split < p.splits; ++split) total += p.parts[split * results + result];
    StoreNumber<kType>(p.out, result, total);
  }
}
