// Copies 16-bit tokens into aligned rows of whole steps, with their columns in the order of the
// prepacked weights'. Elements past the end of K become zeros.
#include "kernels_src/device/wave_vector.cuh"
#include "kernels_src/steps/params.cuh"

using namespace gemmtune::steps;
using namespace portable;

// A row that no group has gets the last one.
DEVICE_FUNCTION i64 GroupOfRow(const PrepackedGemm& gemm, i64 row) {
  i64 group = 0;
  for (i64 end = 0; group < gemm.groups - 1; ++group) {
    end += Least(Most<i64>(gemm.row_counts[group], 0), gemm.m);
    if (row < end) break;
  }
  return group;
}

PORTABLE_KERNEL gather_tokens(const GatherParams params) {
  PdlLaunchDependents();
  const PrepackedGemm& gemm = params.gemm;
  const u64 index = u64{BlockX()} * kThreads + Thread();
  const i64 row = index / (gemm.padded_k / kGatheredElements);
  const u32 first = index * kGatheredElements - row * gemm.padded_k;
  PdlWait();
  if (row >= gemm.m) return;

  const u32* const order =
      gemm.sections.order == 0
          ? nullptr
          : reinterpret_cast<const u32*>(gemm.weights.Row(GroupOfRow(gemm, row), 0) +
                                         gemm.sections.order);
  const u32 last = gemm.k - 1;
  Vector<kBf16, kGatheredElements> copy{};
#pragma unroll
  for (u32 i = 0; i < kGatheredElements; ++i) {
    const u32 k = Least(first + i, last);
    const u32 column = order == nullptr ? k : Least(order[k], last);
    const u32 bits = reinterpret_cast<const u16*>(params.from.Row(row))[column];
    copy.words[i / 2] |= (first + i <= last ? bits : 0) << i % 2 * 16;
  }
  reinterpret_cast<decltype(copy)*>(params.to.Row(row))[first / kGatheredElements] = copy;
}
