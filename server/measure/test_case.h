#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/executable.h"
#include "server/measure/measure_context.h"
#include "server/measure/placement.h"

namespace gemmtune {

// What a check saw.
struct Verdict {
  std::string fault;     // Empty if the candidate is right.
  bool strayed = false;  // It wrote outside its result, so any memory may be damaged.
  double error = 0;      // It means the same as Trial.error.
  uint64_t digest = 0;   // It covers the result's bits.
  double micros = 0;     // All the launches together took this long.
};

struct CheckOptions {
  static constexpr int kMostLaunches = 100;

  // All but the first find what the one before left in the result and the workspace.
  int launches = 1;
  // Launch behind a kernel that lets dependent launches start before it has written their inputs.
  bool late_inputs = false;
  double expected_micros = 0;  // One launch takes this long, if that is known.
};

// Seeded inputs for a problem on the device, with their right answer.
class TestCase {
 public:
  // `variant` is an index into Reference::Variants. RESOURCE_EXHAUSTED if it does not fit.
  static StatusOr<std::unique_ptr<TestCase>> Make(MeasureContext& measure,
                                                  const v1::Problem& problem,
                                                  const Placement& placement, int variant);
  static StatusOr<std::unique_ptr<TestCase>> Make(MeasureContext& measure,
                                                  const v1::Problem& problem, Packing packing,
                                                  int variant) {
    return Make(measure, problem, Placement(problem, packing), variant);
  }

  const v1::Problem& problem() const { return problem_; }
  const Placement& placement() const { return placement_; }
  std::byte* base() const { return memory_.get(); }
  // These are the rows that have been solved, and their answer. Any further ones repeat them.
  const Placement& solved() const { return solved_; }
  std::byte* want() const { return base() + placement_.bytes(); }

  // The call for these inputs. It has no workspace or stream.
  Call MakeCall() const;

  // Runs `executable` on a poisoned result and workspace, and looks at every byte around it. An
  // error is a launch that was refused or that faulted.
  StatusOr<Verdict> Check(const Executable& executable, const CheckOptions& options);

 private:
  struct Findings;

  // Memory that a candidate must leave as it is.
  struct Watched {
    reference::Region region;
    std::string fault;
  };

  TestCase(MeasureContext& measure, const v1::Problem& problem, Placement placement, int variant);

  Status RepeatSolvedRows() const;
  std::vector<const PlacedOperand*> Results() const;
  Findings* findings() const;

  std::vector<Watched> Watch(const Call& call) const;
  Status PoisonAndDigest(const std::vector<Watched>& watched) const;
  Status WriteInputsLate(const Call& call) const;
  Status Enqueue(const Executable& executable, const Call& call, const CheckOptions& options) const;
  StatusOr<Elapsed> Run(const Executable& executable, const Call& call,
                        const CheckOptions& options) const;
  Status Compare(const Tolerance& tolerance) const;

  MeasureContext& measure_;
  v1::Problem problem_;
  int variant_;
  Placement placement_;
  Placement solved_;
  DeviceMemory memory_;  // The operands, the right answer and the Findings.
};

}  // namespace gemmtune
