// Places a problem's operands in one block of memory, each between guard bands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/numbers.h"
#include "kernels_src/reference/parameters.cuh"
#include "ops/operation.h"
#include "runtime/call.h"

namespace gemmtune {

constexpr int64_t kGuardBytes = 8 * kKiB;

enum class Packing {
  // An operand lies as a fresh tensor does, but is offset if the problem says that it is less than
  // fully aligned.
  kContiguous,
  // Rows and matrices have gaps between them, and nothing is aligned better than the problem
  // promises. Distances that are never taken are zero.
  kAwkward,
};

// How one operand lies, in bytes.
struct Arrangement {
  int64_t offset = 0;  // It counts from a well aligned address.
  int64_t pitch = 0;
  int64_t batch_stride = 0;
};

// `alignment` is what the problem promises for the operand, or else the size of an element.
using Arranger = std::function<Arrangement(const Operand& operand, int alignment)>;

struct PlacedOperand {
  Operand operand;
  int64_t start = 0;   // The guard band before it starts here.
  int64_t offset = 0;  // Its first element is here.
  int64_t end = 0;     // The guard band after it ends here.
  int64_t pitch = 0;
  int64_t batch_stride = 0;

  reference::Tensor TensorAt(std::byte* base) const;
  // The region includes its gaps and guard bands.
  reference::Region RegionAt(std::byte* base) const;
};

class Placement {
 public:
  Placement(const v1::Problem& problem, Packing packing);
  Placement(const v1::Problem& problem, const Arranger& arrange);

  // Returns the operands of the same problem with fewer rows, each in the corner of one of these.
  Placement CutTo(const v1::Problem& fewer_rows) const;

  const std::vector<PlacedOperand>& operands() const { return operands_; }
  // Null if the problem has no such operand.
  const PlacedOperand* Find(v1::Slot slot) const;
  // It has no data if the problem has no such operand.
  reference::Tensor TensorAt(v1::Slot slot, std::byte* base) const;

  // A multiple of kWorkspaceAlignment, as `base` must be.
  int64_t bytes() const { return operands_.back().end; }
  // The regions of the inputs alone have this size.
  int64_t InputBytes() const;
  // The reference holds the results one after another, with four bytes for each element and no
  // gaps.
  int64_t ReferenceBytes() const;

  // It has no scalars, workspace or stream.
  Call CallAt(std::byte* base) const;

 private:
  int64_t rows_;
  std::vector<PlacedOperand> operands_;
};

// The reference costs as much as dozens of launches. So where each row of the answer depends only
// on that row of the inputs, this problem has only the first rows, and the others repeat them.
v1::Problem ProblemToSolve(const v1::Problem& problem);

// The operands and the right answer take this much memory.
int64_t CheckingBytes(const v1::Problem& problem, Packing packing);

}  // namespace gemmtune
