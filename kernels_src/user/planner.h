// The part of a user's kernel's plan that follows from its manifest, whatever compiles it.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gemmtune/v1/kernel.pb.h"
#include "kernels_src/framework/family.h"
#include "kernels_src/user/geometry.h"
#include "ops/operation.h"

namespace gemmtune {

// The runtime's level that checks Needs.spacings.
constexpr int kSpacingsLevel = 2;

// A stride runs from one row of an operand to the next, or from one matrix to the next.
struct OperandStride {
  v1::Slot slot;
  bool between_rows;

  // The stride that an argument holds, if it holds one.
  static std::optional<OperandStride> In(const v1::Argument& argument);

  // Returns the stride of a contiguous tensor.
  int64_t BytesIn(const std::vector<Operand>& operands) const;

  // Has a launch check that the stride is `bytes`.
  void Require(const v1::Integer& bytes, v1::Needs& needs) const;

  bool operator==(const OperandStride&) const = default;
};

// Safe to call from any thread. Each `values` has all of the kernel's `params`.
class ManifestPlanner {
 public:
  // The kernel's expressions must parse. `arguments` are what its `args` stand for.
  ManifestPlanner(const v1::UserKernel& kernel, const v1::Problem& problem,
                  std::span<const v1::Argument> arguments);

  std::optional<Skip> Check(const Target& target, const Config& values) const;

  // One launch, which still lacks its entry and its arguments, and what the plan needs.
  v1::Plan MakePlan(const Target& target, const Config& values) const;

 private:
  // The grid and then the assumed strides, if the rest of the launch is as it was tuned. The
  // caller holds the mutex.
  std::optional<std::vector<int64_t>> NumbersFor(std::span<const double> values,
                                                 const v1::Device& device,
                                                 const v1::Problem& problem,
                                                 const Geometry& tuned) const;

  const std::vector<OperandStride> assumed_;
  mutable std::mutex mutex_;
  mutable GeometryRules rules_;
};

}  // namespace gemmtune
