// Checks the operands of a call that is more than one GEMM.
#pragma once

#include "client/launcher/request.h"

namespace gemmtune {

// Whether the call has anything that only a layer has.
inline bool IsLayer(const Request& request) {
  auto bits = static_cast<uintptr_t>(request.id.activation) |
              (request.id.flags & (GEMMTUNE_NORM | GEMMTUNE_RESIDUAL));
#pragma GCC unroll 16
  for (int slot = v1::SLOT_B2; slot <= v1::Slot_MAX; ++slot) {
    bits |= reinterpret_cast<uintptr_t>(request.call.operands[slot].data);
  }
  return bits != 0 || (request.id.op >= GEMMTUNE_LINEARS && request.id.op <= GEMMTUNE_EXPERTS);
}

// It is PlaceOperands for such a call, and also sets the key's alignments.
Status PlaceLayer(const gemmtune_problem& problem, Purpose purpose, Request& request);

}  // namespace gemmtune
