// A sweep times a kernel on an idle GPU. Behind a kernel that it overlaps through PDL, its CTAs
// could crowd onto the first SMs to have room, and would keep those SMs' split between shared
// memory and L1. These functions rule both out. See docs/internals/overlap.md.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/plan.pb.h"

namespace gemmtune::cuda {

// What one CTA takes of an SM.
struct Footprint {
  int64_t dynamic_bytes = 0;
  int64_t fixed_bytes = 0;  // Its static shared memory, and what the system reserves for it.
  int resident_blocks = 0;  // An SM has the registers and threads for this many.

  int64_t bytes() const { return dynamic_bytes + fixed_bytes; }
};

// Returns the shared memory that an SM is to set aside, of the `most_bytes` that it can.
int64_t CarveoutBytes(v1::Carveout carveout, const Footprint& block, int64_t most_bytes);

// Returns the preferred carve-out that makes CUDA set such a size aside.
int CarveoutPercent(int64_t bytes, int64_t most_bytes);

// The dynamic shared memory to launch a grid with. It is padded so that no SM has room for more
// than its fair share of the CTAs.
class FairShare {
 public:
  // Returns how many CTAs the device holds at once, if each has `dynamic_bytes` and so an SM has
  // room for `blocks`. Clusters may leave some of that room unused.
  using Capacity = std::function<StatusOr<int64_t>(int blocks, int64_t dynamic_bytes)>;

  static StatusOr<FairShare> Of(const Footprint& block, int64_t carveout_bytes,
                                const Capacity& capacity);

  // This one pads nothing.
  explicit FairShare(int64_t dynamic_bytes) : dynamic_bytes_(dynamic_bytes) {}

  int64_t DynamicBytesFor(int64_t grid_blocks) const;

 private:
  struct Share {
    int64_t most_grid_blocks = 0;
    int64_t dynamic_bytes = 0;
  };

  std::vector<Share> shares_;  // They are for one CTA on an SM, for two, and so on.
  int64_t dynamic_bytes_;
};

}  // namespace gemmtune::cuda
