// The part of checking that depends on the operation: its inputs, and its right answer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/instance.h"
#include "base/status.h"
#include "server/measure/measure_context.h"
#include "server/measure/placement.h"

namespace gemmtune {

// Implementations hold no state.
class Reference {
 public:
  virtual ~Reference() = default;

  // The kinds of input that a winner is checked on, for people. The first is the usual kind, which
  // is also the one that is timed.
  virtual std::vector<std::string> Variants(const v1::Problem& problem) const = 0;

  // Fills the inputs at `base`, the same way every time, and puts the right answer in `want`, as
  // parameters.cuh and Placement::ReferenceBytes describe it. It returns when that is done.
  virtual Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
                       const Placement& placement, std::byte* base, std::byte* want) const = 0;

  // Sets the scalars, and takes away the optional operands that the variant does without.
  virtual void CompleteCall(const v1::Problem& /*problem*/, int /*variant*/, Call& /*call*/) const {
  }

  virtual Tolerance Accuracy(const v1::Problem& problem, int /*variant*/) const {
    return OperationOf(problem).Accuracy(problem);
  }
};

const Reference& GemmReference();
const Reference& FusedReference();
const Reference& ExpertsReference();
const Reference& ShuffleReference();
const Reference& SumReference();

const Reference& ReferenceOf(const v1::Problem& problem);

}  // namespace gemmtune
