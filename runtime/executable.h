// A plan, made ready to run. The tuner and the launcher both run plans through this class, so what
// was timed is what runs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/plan.pb.h"
#include "runtime/call.h"
#include "runtime/driver.h"
#include "runtime/formula.h"

namespace gemmtune {

// Immutable, and safe to run from several threads at once.
class Executable {
 public:
  // `binaries` holds at least those that the plan names, in any order. FAILED_PRECONDITION if the
  // device does not meet the plan's needs, DATA_LOSS if a binary does not match its hash, and
  // INVALID_ARGUMENT if the plan is malformed.
  static StatusOr<std::unique_ptr<Executable>> Load(Driver& driver, const v1::Plan& plan,
                                                    std::span<const v1::Binary> binaries);

  const v1::Needs& needs() const { return needs_; }
  // This does not cover its alternates.
  bool uses_library() const { return uses_library_; }

  // The alternate that runs a call with this many rows, or else this one.
  const Executable& For(int64_t rows) const;
  // The JIT kernel that may run such a call in the library's place, or null. See Plan.stand_in.
  const Executable* StandInFor(int64_t rows) const;

  int64_t WorkspaceBytes(const Call& call) const { return workspace_bytes_.For(call); }

  // Queues the plan on the call's stream; with no rows it does nothing. It neither allocates nor
  // waits for a GPU. FAILED_PRECONDITION, with nothing queued, if the call's rows, strides or
  // workspace, or the alignment of A, B or the result, are not what the plan needs. The caller
  // vouches that a layer's further operands are aligned like those.
  Status Run(const Call& call) const;

 private:
  // This is one of Needs.spacings: a distance in the call, and what the plan takes it to be.
  struct Assumption {
    v1::Slot slot;
    Formula actual;
    Formula assumed;
  };

  Executable() = default;
  Status Assume(const v1::Spacing& spacing);
  Status Check(const Call& call) const;

  v1::Needs needs_;
  std::vector<Assumption> assumptions_;
  Formula workspace_bytes_;
  bool uses_library_ = false;
  std::vector<std::unique_ptr<LoadedStep>> steps_;
  std::vector<std::unique_ptr<Executable>> alternates_;
  std::unique_ptr<Executable> stand_in_;
};

}  // namespace gemmtune
