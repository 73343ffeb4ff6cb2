// Under PDL a kernel's CTAs start while the previous kernel still holds SMs. A carve-out keeps them
// from inheriting that kernel's split between shared memory and L1, and a fair share keeps them
// from crowding onto the first SMs to have room. See docs/internals/overlap.md.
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

// Pads dynamic shared memory so that no SM has room for more than its fair share of a grid's CTAs.
// One that is default-constructed pads nothing.
class FairShare {
 public:
  // Returns how many CTAs the device holds at once, if each has `dynamic_bytes` and so an SM has
  // room for `blocks_per_sm`. Clusters may leave some of that room unused.
  using Capacity = std::function<StatusOr<int64_t>(int blocks_per_sm, int64_t dynamic_bytes)>;

  static StatusOr<FairShare> Of(const Footprint& block, int64_t carveout_bytes,
                                const Capacity& capacity);

  // Returns the dynamic shared memory to launch the grid with, or zero if it needs no padding.
  int64_t PaddedBytesFor(int64_t grid_blocks) const;

 private:
  struct Share {
    int64_t most_grid_blocks = 0;
    int64_t dynamic_bytes = 0;
  };

  std::vector<Share> shares_;  // They are for one CTA on an SM, for two, and so on.
};

}  // namespace gemmtune::cuda
