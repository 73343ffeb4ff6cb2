// One candidate of mx_stream on one target, and what follows from the two.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/family.h"
#include "kernels_src/nvidia_arch.h"
#include "ops/mx_gemm.h"

namespace gemmtune::mx {

// As in device/settings.cuh.
constexpr int kWarpThreads = 32;
constexpr int kStepBlocks = 4;
constexpr int kStripRows = 8;
constexpr int kTileRows = 16;

// The parameters, which docs/mx.md describes.
struct Choices {
  int block_m = 0;
  int warp_n = 0;
  int warps = 0;
  int stages = 0;
  int split_k = 0;
  int prefetch = 0;
};

// What is known before any choice is made.
struct Situation {
  const Target& target;
  const NvidiaArch& arch;
  MxProduct product;

  // Empty if the family does not serve the target. It refers to `target`.
  static std::optional<Situation> Of(const Target& target);

  int Multiprocessors() const { return target.device.multiprocessors(); }
  int64_t MostRows() const;
  int64_t KBlocks() const { return product.k / MxProduct::kBlock; }
  int64_t Steps() const { return CeilDiv(KBlocks(), kStepBlocks); }
  // Of 32 elements.
  int WeightBlockBytes() const { return MxProduct::kBlock * BitsOf(product.b_type) / 8; }
  int TokenBlockBytes() const { return MxProduct::kBlock * BitsOf(product.a_type) / 8; }
  // The most, up to 16, that divide the address and the length of every row of both operands.
  int CopyBytes() const;
};

struct Variant : Situation, Choices {
  int Threads() const { return warps * kWarpThreads; }
  int TeamsOfBlock() const { return warps / split_k; }
  int64_t BlocksAlongM() const { return CeilDiv(MostRows(), block_m); }
  // Enough for the weights, and then more until every multiprocessor has the same number.
  int64_t BlocksAlongN() const;
  int64_t Teams() const { return BlocksAlongN() * TeamsOfBlock(); }

  int64_t StageBytes() const;
  int64_t SharedBytes() const;
  int BlocksThatRegistersHold() const;
  // The blocks that a multiprocessor holds at once: one or two.
  int ResidentBlocks() const;

  std::optional<Skip> Check() const;
  Source KernelSource() const;
};

// In candidates.cc, estimate.cc and plan.cc.
std::vector<Choices> ListCandidates(const Situation& situation);
double EstimateOf(const Variant& variant);
v1::Plan PlanOf(const Variant& variant);

}  // namespace gemmtune::mx
