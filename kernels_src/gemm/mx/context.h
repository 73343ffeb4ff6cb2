// What the MX families know of a target before any choice is made.
#pragma once

#include <cstdint>
#include <optional>

#include "base/numbers.h"
#include "kernels_src/framework/family.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "kernels_src/gemm/mx/params.cuh"
#include "ops/gemm_spec.h"

namespace gemmtune::mx {

struct FamilyContext {
  const Target& target;
  const NvidiaArch& arch;
  GemmSpec spec;

  // It refers to `target`, which is an MX GEMM on sm_80 or later.
  static FamilyContext Of(const Target& target) {
    return {target, *NearestNvidiaArch(target.device), *GemmSpec::Of(target.problem)};
  }

  int Multiprocessors() const { return target.device.multiprocessors(); }
  // The end of the problem's range.
  int64_t MostRows() const;
  int64_t KBlocks() const { return spec.k / formats::kMxScale.k; }
  int WeightBlockBytes() const { return formats::kMxScale.k * BitsOf(spec.b.element) / 8; }
  int TokenBlockBytes() const { return formats::kMxScale.k * BitsOf(spec.a.element) / 8; }
  // The most, up to 16, that divide the address and the length of every row of both operands.
  int CopyBytes() const;

  // The microseconds that memory takes to deliver the weights, if each token is read `reads` times.
  double MemoryMicros(double reads) const;

  Operands KernelOperands() const;
};

// The Skip for rows that are aligned to less than a kernel needs.
std::optional<Skip> CheckAlignment(int alignment, int needed);

}  // namespace gemmtune::mx
